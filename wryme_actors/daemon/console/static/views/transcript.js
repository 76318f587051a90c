// A history laid out in order, with each turn's ending after its entries.

import { may, post } from "../api.js";
import { action } from "../dialogs.js";
import { h } from "../dom.js";
import { capitalized, money, tokens } from "../format.js";
import { icon } from "../icons.js";
import { address } from "../links.js";
import { button, iconButton, notice } from "../parts.js";
import { edit, erase, fork, rewind } from "./actions.js";
import { delivery, marker, message, step, toolCall } from "./entries.js";

/** @import { History } from "./history.js" */

/** @param {WindowInfo} info @param {History} history */
export function transcript(info, history) {
  const window = info.name;
  const { unseen, restorable } = history.marks();
  const replies = [...history.replies.values()].sort((a, b) => a.turn - b.turn);
  /** @type {Map<string, {position: number, entry: Result}>} Those not yet shown with their calls. */
  const results = new Map();
  for (const { position, entry } of history.entries) {
    if (entry.kind === "Result") results.set(entry.call_id, { position, entry });
  }

  /** @param {Stored} stored */
  const eraser = ({ position, entry }) =>
    may("administer") &&
    !entry.erased &&
    iconButton("trash", "Erase", () => erase(window, position));

  /** @param {string} id @param {string} name @param {string | null} given */
  const call = (id, name, given) => {
    const result = results.get(id);
    results.delete(id);
    const why = result && unseen.get(result.position);
    const shown = toolCall(name, given, result?.entry, result && h("div", null, eraser(result)));
    return [shown, why?.startsWith("Withheld") && flag(why)];
  };

  /** @param {Stored} stored @returns {Child} */
  function content(stored) {
    const { position, entry } = stored;
    switch (entry.kind) {
      case "Message": {
        const changes = may("say") && [
          !unseen.has(position) && [
            iconButton("edit", "Edit", () => edit(window, entry)),
            iconButton("rewind", "Rewind to before this", () => rewind(window, entry.turn)),
          ],
          iconButton("fork", "Fork before this", () => fork(window, entry.turn)),
        ];
        return message(entry, h("span.tools", null, changes, eraser(stored)));
      }
      case "Step":
        return [
          step(entry, history.markdown, (one) => call(one.id, one.name, one.arguments)),
          h("span.tools.beside", null, eraser(stored)),
        ];
      case "Result":
        return results.has(entry.call_id) && call(entry.call_id, entry.name, null);
      case "Delivery":
        return delivery(entry, h("span.tools", null, eraser(stored)));
      case "Nudge":
        return marker(`The ${entry.source} told the model`, h("p.verbatim", null, entry.text));
      case "Summary":
        return marker(
          "Earlier entries were summarised",
          h("div.aside", null, history.markdown.show(entry.text)),
        );
      case "Omission": {
        const restore = action(
          () => post("/restore", window, { id: position }),
          "It will be sent again.",
        );
        return marker(
          capitalized(entry.reason),
          h("p", null, capitalized(entry.text)),
          entry.error && h("p", null, `The shop said: ${entry.error}`),
          restorable.has(position) && may("administer") && button("Send it again", restore),
        );
      }
    }
  }

  /** The endings of the turns before this one. @param {number} turn */
  const endings = (turn) => {
    const later = replies.findIndex((reply) => reply.turn >= turn);
    return replies.splice(0, later < 0 ? replies.length : later).map((one) => ending(info, one));
  };

  let previous = "";
  const items = history.entries.map((stored) => {
    const { position, entry } = stored;
    // An edit has the number of the turn that had ended before it.
    const isEdit = entry.kind === "Omission" && entry.reason !== "withheld";
    const before = endings(entry.turn + Number(isEdit));
    const shown = content(stored);
    if (!shown) return before;
    const why = (entry.kind !== "Omission" && unseen.get(position)) || "";
    const attributes = { "data-key": position, "data-kind": entry.kind, class: why && "unseen" };
    const label = why !== previous && why && flag(why);
    previous = why;
    return [
      before,
      h("div.entry", { ...attributes, tabindex: -1 }, label, entry.erased && flag("Erased"), shown),
    ];
  });
  return [items, endings(Infinity)];
}

/** @param {string} words */
function flag(words) {
  return h("p.flag", null, icon("unseen"), words);
}

/** @param {WindowInfo} info @param {Reply} reply */
function ending({ name, turns }, { turn, status, error, usage, warnings }) {
  const mayRedo = turn === turns && may("say");
  const retry =
    mayRedo &&
    button(
      "Retry",
      action(() => post("/retry", name)),
      { icon: "again" },
    );
  const regenerate = action(() => post("/regenerate", name));
  const about = [
    h("a", { href: address("window/turn", { name, turn }) }, `Turn ${turn}`),
    status !== "completed" && status,
    usage.input_tokens > 0 && `${tokens(usage)} tokens`,
    Boolean(usage.cost) && `cost ${money(usage.cost)}`,
  ];
  return h(
    "div.ending",
    { "data-key": `turn ${turn}` },
    warnings.map((warning) => notice("warn", capitalized(warning))),
    error &&
      status !== "cancelled" &&
      notice(
        status === "failed" ? "bad" : "warn",
        capitalized(error),
        status === "failed" && retry,
      ),
    h(
      "div.byline",
      null,
      h(
        "span.dotted",
        null,
        about.filter(Boolean).map((one) => h("span", null, one)),
      ),
      mayRedo &&
        status !== "failed" &&
        button("Regenerate", regenerate, { icon: "again", kind: "ghost" }),
    ),
  );
}
