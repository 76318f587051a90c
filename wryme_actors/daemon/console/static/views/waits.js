// Each kind of thing that waits, as it looks both in its window and among all windows' things.

import { may, post, send } from "../api.js";
import { action, ask } from "../dialogs.js";
import { h } from "../dom.js";
import { capitalized, duration, when } from "../format.js";
import { icon } from "../icons.js";
import { windowLink } from "../links.js";
import { button, code, field, pill, term } from "../parts.js";

/** @param {Approval} call @param {Child} [where] */
export function approvalCard(call, where) {
  const { window, call_id, name, external } = call;
  const deny = () => {
    const fields = field("Reason", "textarea", {
      name: "reason",
      hint: "The model is told this. It may be empty.",
    });
    ask({ title: `Deny ${name}?`, fields, verb: "Deny", destroys: true }, ({ reason }) =>
      post("/deny", window, { call_id, reason }),
    );
  };
  const resolve = () => {
    const fields = [
      field("Result", "textarea", { name: "text", rows: 5, required: true }),
      field("Outcome", "select", {
        name: "outcome",
        options: ["Succeeded", "Failed"],
        value: "Succeeded",
      }),
    ];
    ask({ title: `The result of ${name}`, fields, verb: "Send the result" }, ({ text, outcome }) =>
      post("/resolve", window, { call_id, text, ok: outcome === "Succeeded" }),
    );
  };
  const approve = action(() => post("/approve", window, { call_id }), "Approved.");
  const remarks = [
    where,
    call.delegate !== null && ["asked by the ", term("delegate"), " ", windowLink(call.delegate)],
    call.expires && ["expires ", when(call.expires)],
  ];
  return h(
    "section.card.approval",
    { "data-key": JSON.stringify([window, call_id]) },
    h(
      "div.line",
      null,
      h("b.mono", null, name),
      pill("warn", external ? "Needs a result" : "Needs approval"),
    ),
    code(call.arguments),
    h(
      "div.line",
      null,
      h(
        "p.muted.dotted",
        null,
        remarks.filter(Boolean).map((one) => h("span", null, one)),
      ),
      may("approve") &&
        h(
          "div.row",
          null,
          button("Deny", deny),
          external
            ? button("Give the result", resolve, { kind: "primary" })
            : button("Approve", approve, { kind: "primary", icon: "check" }),
        ),
    ),
  );
}

/** @param {string} window @param {Pending} pending @param {Child} [where] */
export function pendingRow(window, { id, source, text, due, cron }, where) {
  /** @param {string} method @param {string} path */
  const change = async (method, path) => {
    if (!(await send(method, path, { window, id }))) throw new Error("that timer is already gone");
  };
  const cancel = () => {
    const question = {
      title: "Cancel this timer?",
      about: text,
      verb: "Cancel the timer",
      destroys: true,
    };
    ask(question, () => change("DELETE", "/timer"));
  };
  const fire = action(() => change("POST", "/timer/fire"), "The timer is due now.");
  const kind = due ? ["Due ", when(due)] : `${capitalized(source)}, queued`;
  const buttons = due &&
    may("say") && [button("Run now", fire), button("Cancel", cancel, { kind: "ghost" })];
  const repeats = cron && ["repeats ", h("code", null, cron)];
  return row(`item ${id}`, due ? "clock" : "inbox", text, [where, kind, repeats], buttons);
}

/** @param {Job} job @param {Child} [where] */
export function jobRow({ id, what, seconds }, where) {
  return row(`job ${id}`, "tool", what, [
    where,
    [term("job", "Job"), `, running for ${duration(seconds)}`],
  ]);
}

/** @param {string} key @param {import("../icons.js").Icon} sign @param {Child} text
 * @param {Child[]} remarks @param {Child} [buttons] */
export function row(key, sign, text, remarks, buttons) {
  const about = h(
    "p.muted.dotted",
    null,
    remarks.filter(Boolean).map((one) => h("span", null, one)),
  );
  const words = h("div", null, h("p.verbatim", { dir: "auto" }, text), about);
  return h(
    "li.waits",
    { "data-key": key },
    icon(sign),
    words,
    buttons && h("div.row", null, buttons),
  );
}
