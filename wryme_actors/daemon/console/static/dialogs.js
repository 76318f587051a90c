// Doing something: asking first, and saying how it went.

import { h, patch } from "./dom.js";
import { unmasked } from "./format.js";
import { explained, refresh } from "./live.js";
import { button, notice, valuesOf } from "./parts.js";

export const toasts = h("div.toasts", { role: "status" });

/** @type {WeakSet<EventTarget>} */
const busy = new WeakSet();

/** @param {string} words @param {"good" | "bad"} [tone] */
export function toast(words, tone = "good") {
  const element = h("div.toast", { "data-tone": tone, onclick: () => element.remove() }, words);
  toasts.append(element);
  setTimeout(() => element.remove(), tone === "bad" ? 10_000 : 3000);
}

/**
 * A handler that does some work once at a time, shows its error, and refreshes the screen.
 * @param {() => Promise<unknown>} work
 * @param {string} [done] What to say if it succeeds.
 */
export function action(work, done) {
  return async (/** @type {Event} */ event) => {
    const source = event.currentTarget ?? document;
    event.preventDefault();
    if (busy.has(source)) return;
    busy.add(source);
    try {
      await work();
      if (done) toast(done);
    } catch (error) {
      toast(explained(error), "bad");
    } finally {
      busy.delete(source);
      refresh();
    }
  };
}

/**
 * Ask before doing something. If the work fails, the dialog stays, with all that was typed.
 * @param {object} question
 * @param {string} question.title
 * @param {string} [question.about]
 * @param {Child} [question.fields]
 * @param {string} question.verb
 * @param {boolean} [question.destroys]
 * @param {(values: Record<string, string>) => Promise<unknown>} work
 */
export function ask({ title, about, fields, verb, destroys }, work) {
  const problem = h("div", { role: "alert" });
  const onsubmit = action(async () => {
    try {
      await work(valuesOf(form));
      dialog.close();
    } catch (error) {
      patch(problem, notice("bad", explained(error)));
    }
  });
  const form = h(
    "form.stack",
    { onsubmit },
    h("h2", { id: "dialog-title" }, unmasked(title)),
    about && h("p.muted", null, unmasked(about)),
    fields,
    problem,
    h(
      "footer.row",
      null,
      button("Go back", () => dialog.close()),
      button(verb, null, { kind: destroys ? "danger" : "primary" }),
    ),
  );
  const dialog = /** @type {HTMLDialogElement} */ (
    h("dialog", { "aria-labelledby": "dialog-title", onclose: () => dialog.remove() }, form)
  );
  document.body.append(dialog);
  dialog.showModal();
}
