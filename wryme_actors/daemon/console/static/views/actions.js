// What can be done to a window. Whatever destroys something asks first.

import { Failure, get, grant, may, post, request, send } from "../api.js";
import { action, ask, toast } from "../dialogs.js";
import { download } from "../dom.js";
import { go } from "../links.js";
import { button, field } from "../parts.js";
import { WORDS } from "../words.js";

export function newWindowButton() {
  const open = action(async () => {
    const options = await get("/stations");
    const fields = [
      field("Name", "input", { name: "name", value: grant.prefix, required: true }),
      field("Station", "select", {
        name: "station",
        options,
        value: options[0],
        hint: WORDS.station,
      }),
    ];
    ask({ title: "New window", fields, verb: "Create" }, async ({ name: typed, station }) => {
      const name = typed.trim();
      await checkFree(name);
      await send("PUT", "/window", { window: name }, { station });
      go("window", { name });
    });
  });
  return may("say") && button("New window", open, { kind: "primary", icon: "plus" });
}

/** Making a window that exists would change its station. @param {string} window */
async function checkFree(window) {
  if (!window) throw new Error("a window needs a name");
  try {
    await get("/window", { window });
  } catch (error) {
    if (error instanceof Failure && error.status === 404) return;
    throw error;
  }
  throw new Error("there is already a window of that name");
}

/** @param {string} window @param {number} [before] */
export function fork(window, before) {
  const about = `The new window has these settings, and ${before ? "the conversation before this message" : "the conversation so far"}. This one does not change.`;
  const fields = field("Name", "input", { name: "name", value: `${window}-fork`, required: true });
  ask({ title: "Fork this window", about, fields, verb: "Fork" }, async (values) => {
    const name = values.name.trim();
    await post("/fork", window, { name, before });
    go("window", { name });
  });
}

/** @param {string} window @param {Message} message */
export function edit(window, { turn, text, images, files, sender, data, schema }) {
  const about =
    "The model will no longer see this turn or any after it, and answers anew. They stay in the history.";
  const fields = field("Message", "textarea", {
    name: "text",
    value: text,
    rows: 6,
    required: true,
  });
  const key = newKey();
  let rewound = false;
  ask({ title: "Edit this message", about, fields, verb: "Send" }, async ({ text }) => {
    if (!rewound) await post("/rewind", window, { turn });
    rewound = true;
    await post("/say", window, { text, images, files, sender, data, schema, key });
  });
}

/** @param {string} window @param {number} turn */
export function rewind(window, turn) {
  const about = "The model will no longer see this turn or any after it. They stay in the history.";
  const question = {
    title: "Rewind to before this message?",
    about,
    verb: "Rewind",
    destroys: true,
  };
  ask(question, () => post("/rewind", window, { turn }));
}

/** @param {string} window */
export function clear(window) {
  const about =
    "The model will no longer see any of this conversation. The history, settings, timers and book stay.";
  const question = { title: "Start afresh?", about, verb: "Start afresh", destroys: true };
  ask(question, () => post("/clear", window));
}

/** @param {string} window @param {number} position */
export function erase(window, position) {
  const about =
    "Its content is destroyed, with the stored requests that held it. This cannot be undone.";
  const question = { title: "Erase this entry?", about, verb: "Erase", destroys: true };
  ask(question, () => post("/erase", window, { position }));
}

/** @param {string} window */
export function remove(window) {
  const about = `“${window}” is stopped, and its history, timers and delegates are destroyed. This cannot be undone.`;
  ask({ title: "Delete this window?", about, verb: "Delete", destroys: true }, async () => {
    await send("DELETE", "/window", { window });
    go("windows");
    toast("The window was deleted.");
  });
}

/** @param {string} window */
export async function exportWindow(window) {
  download(`${window}.json`, await (await request("GET", "/export", { window })).blob());
}

/** With a key, sending again after a lost answer stores nothing twice. */
export function newKey() {
  return `console-${crypto.getRandomValues(new BigUint64Array(2)).join("-")}`;
}
