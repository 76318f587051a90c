// A window's turns, the latest first.

import { get } from "../api.js";
import { h } from "../dom.js";
import { money, tokens } from "../format.js";
import { address, amend } from "../links.js";
import { live, refresh } from "../live.js";
import { empty, pager, replyPill, term } from "../parts.js";
import { WORDS } from "../words.js";
import { windowFrame } from "./frame.js";

const PAGE = 50;

/** @type {View} */
export function turns(params, signal) {
  const name = params.get("name") ?? "";
  const draw = async () => {
    /** @type {WindowInfo} */
    const info = await get("/window", { window: name });
    if (!info.turns) return empty("clock", "No turns yet", WORDS.turn);
    const skipped = Math.min(Number(params.get("start")) || 0, info.turns - 1);
    const last = info.turns - skipped;
    const start = Math.max(1, last - PAGE + 1);
    /** @type {Reply[]} */
    const replies = await get("/replies", { window: name, start, limit: last - start + 1 });
    const rows = replies.toReversed().map((reply) => row(name, reply.turn, reply));
    if (replies.at(-1)?.turn !== last) rows.unshift(row(name, last, null));
    const head = h(
      "tr",
      null,
      h("th", null, term("turn", "Turn")),
      h("th", null, "Outcome"),
      h("th.fill", null, "Answer"),
      h("th.wide", null, "Begun by"),
      h("th.number.wide", null, "Tokens"),
      h("th.number.wide", null, "Cost"),
    );
    return [
      h("div.card", null, h("table.table", null, h("thead", null, head), h("tbody", null, rows))),
      pager(skipped, PAGE, info.turns, (start) => {
        amend(params, { start });
        refresh();
      }),
    ];
  };
  return windowFrame(name, "window/turns", signal, live(signal, draw));
}

/** @param {string} name @param {number} turn @param {Reply | null} reply */
function row(name, turn, reply) {
  return h(
    "tr",
    { "data-key": turn },
    h("td", null, h("a.name", { href: address("window/turn", { name, turn }) }, `Turn ${turn}`)),
    h("td", null, replyPill(reply)),
    h(
      "td.fill",
      null,
      h("p.clipped", null, reply?.error ?? reply?.text.slice(0, 300).replace(/^#+ |\*\*|`/gm, "")),
    ),
    h("td.wide.muted.capitalized", null, reply?.trigger),
    h("td.number.wide", null, reply && tokens(reply.usage)),
    h("td.number.wide", null, reply && money(reply.usage.cost)),
  );
}
