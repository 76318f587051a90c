// One turn: how it ended, where its time went, and what was sent.

import { get, may } from "../api.js";
import { h } from "../dom.js";
import { capitalized, duration, moment, money, number, percent } from "../format.js";
import { address } from "../links.js";
import { live } from "../live.js";
import { Markdown } from "../markdown.js";
import { card, facts, notice, replyPill, term } from "../parts.js";
import { windowFrame } from "./frame.js";
import { requests } from "./request.js";
import { waterfall } from "./waterfall.js";

/** @type {View} */
export function turn(params, signal) {
  const name = params.get("name") ?? "";
  const request = requests(params);
  const markdown = new Markdown();
  let hasEnded = false;
  const draw = async () => {
    /** @type {[Trace, WindowInfo]} */
    const [trace, info] = await Promise.all([
      get("/trace", { window: name, turn: params.get("turn") }),
      get("/window", { window: name }),
    ]);
    const { reply, turn } = trace;
    const [falls, sent] = await Promise.all([
      waterfall(trace),
      may("administer") && trace.attempts.length > 0 && request(trace),
      markdown.prepare([reply?.text ?? ""]),
    ]);
    hasEnded = reply !== null;
    /** @param {string} label @param {number} turn */
    const other = (label, turn) =>
      turn > 0 &&
      turn <= info.turns &&
      h("a.button", { href: address("window/turn", { name, turn }) }, label);
    return [
      h(
        "div.line",
        null,
        h("div.row", null, h("h2.large", null, `Turn ${turn}`), replyPill(reply)),
        h("div.row", null, other("Previous", turn - 1), other("Next", turn + 1)),
      ),
      reply?.error && notice(reply.status === "failed" ? "bad" : "warn", capitalized(reply.error)),
      reply?.warnings.map((warning) => notice("warn", capitalized(warning))),
      h("section.card.padded", null, summary(trace)),
      falls,
      sent,
      reply?.text && card("Answer", null, h("div.padded", null, markdown.show(reply.text))),
    ];
  };
  const body = live(signal, draw, { every: () => (hasEnded ? Infinity : 1) });
  return windowFrame(name, "window/turns", signal, body);
}

/** @param {Trace} trace */
function summary({ start, seconds, reply }) {
  const usage = reply?.usage;
  return facts([
    ["Began", start && moment(start)],
    ["Begun by", reply && capitalized(reply.trigger)],
    ["Took", duration(seconds)],
    ["Input tokens", usage && number(usage.input_tokens)],
    [
      term("cached", "Cached"),
      usage?.input_tokens ? percent(usage.cached_tokens / usage.input_tokens) : null,
    ],
    ["Output tokens", usage && number(usage.output_tokens)],
    [term("cost", "Cost"), usage && money(usage.cost)],
  ]);
}
