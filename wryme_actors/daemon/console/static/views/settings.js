// A window's settings. Only what was changed here is sent, so others' changes are not undone.

import { get, may, send } from "../api.js";
import { action } from "../dialogs.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { button, card, field, term, valuesOf } from "../parts.js";
import { WORDS } from "../words.js";
import { windowFrame } from "./frame.js";

/** @type {View} */
export function settings(params, signal) {
  const name = params.get("name") ?? "";
  /** @type {HTMLElement | undefined} It is drawn once, so that nothing typed is replaced. */
  let drawn;
  const draw = async () => {
    drawn ??= form(await get("/window", { window: name }), await get("/stations"));
    return drawn;
  };
  return windowFrame(
    name,
    "window/settings",
    signal,
    live(signal, draw, { every: () => Infinity }),
  );
}

/** @param {WindowInfo} info @param {string[]} stations */
function form(info, stations) {
  const { dials, budget } = info;
  /** @type {typeof field} */
  const own = (label, tag, attributes) =>
    field(label, tag, { disabled: !may("administer"), ...attributes });
  /** @param {object | undefined} value */
  const json = (value) => (Object.keys(value ?? {}).length ? JSON.stringify(value, null, 2) : "");
  const amount = { type: "number", min: 0, step: "any" };
  const inherited = "Empty leaves it to the station.";
  /** @param {Child} title @param {Child[]} fields */
  const group = (title, ...fields) => card(title, null, h("div.fields.padded", null, fields));

  const save = async () => {
    const typed = valuesOf(element);
    const [old, now] = [parsed(saved), parsed(typed)];
    const changed = Object.entries(now).filter(
      ([key, value]) => JSON.stringify(value) !== JSON.stringify(old[key]),
    );
    await send("PUT", "/window", { window: info.name }, Object.fromEntries(changed));
    saved = typed;
  };
  const element = h(
    "form.stack.settings",
    { onsubmit: action(save, "Saved. It holds from the next turn.") },
    group(
      "Model",
      field("Station", "select", {
        name: "station",
        options: stations,
        value: info.station ?? stations[0],
        hint: WORDS.station,
        disabled: !may("say"),
      }),
      own("Tools", "input", {
        name: "tools",
        value: info.tools?.join(", "),
        placeholder: info.tools ? "None" : "All",
        hint: "Their names, with commas between.",
      }),
      own("Prompt", "textarea", {
        name: "prompt",
        value: info.prompt,
        rows: 4,
        hint: "Instructions for this window alone.",
      }),
    ),
    group(
      term("dial", "Dials"),
      own("Boldness", "input", {
        name: "boldness",
        value: dials.boldness,
        ...amount,
        max: 2,
        hint: `The temperature, from 0 to 2. ${inherited}`,
      }),
      own("Verbosity", "input", {
        name: "verbosity",
        value: dials.verbosity,
        ...amount,
        hint: `The most tokens in an answer. ${inherited}`,
      }),
      own("Patience", "select", {
        name: "patience",
        value: dials.patience,
        options: ["", "swift", "quick", "steady", "slow", "deep", "max"],
        hint: "How much the model reasons.",
      }),
      own("Brainy", "select", {
        name: "brainy",
        value: dials.brainy,
        options: ["", "hush", "murmur", "chatty", "gabby"],
        hint: "How much of its reasoning it shows.",
      }),
    ),
    group(
      "Budget for a day",
      own("Tokens", "input", {
        name: "tokens",
        value: budget.tokens,
        ...amount,
        hint: "Past this, the window waits until 00:00 UTC.",
      }),
      own("Cost", "input", { name: "cost", value: budget.cost, ...amount, hint: WORDS.cost }),
    ),
    group(
      "For your application",
      own("Circle", "input", {
        name: "circle",
        value: info.circle,
        required: Boolean(info.circle),
        hint: WORDS.circle,
      }),
      own("Debounce", "input", {
        name: "debounce",
        value: info.debounce,
        ...amount,
        hint: "Seconds to wait for more input before a turn begins.",
      }),
      own("Replies in feeds", "select", {
        name: "feed",
        value: info.feed ? "Yes" : "No",
        options: ["Yes", "No"],
        hint: "Whether programs that read a feed get this window's replies.",
      }),
      own("Data", "textarea", {
        name: "data",
        value: json(info.data),
        class: "mono",
        hint: "A JSON object for your tools. The model never sees it.",
      }),
      own("External tools", "textarea", {
        name: "external_tools",
        value: json(info.external_tools),
        class: "mono",
        hint: "A JSON list of tools whose results a person or a program gives.",
      }),
      own("Extra fields", "textarea", {
        name: "extra",
        value: json(dials.extra),
        class: "mono",
        hint: "A JSON object that is added to each request.",
      }),
    ),
    may("say") && h("div.save", null, button("Save", null, { kind: "primary" })),
  );
  let saved = valuesOf(element);
  return element;
}

/** The form's text as settings. @param {Record<string, string>} typed
 * @returns {Record<string, unknown>} */
function parsed(typed) {
  /** @param {string} name */
  const amount = (name) => (typed[name] ? Number(typed[name]) : undefined);
  /** @param {string} name */
  const json = (name) => {
    try {
      return typed[name]?.trim() ? JSON.parse(typed[name]) : undefined;
    } catch (error) {
      throw new Error(
        `${name.replace("_", " ")} is not JSON: ${/** @type {Error} */ (error).message}`,
      );
    }
  };
  return {
    station: typed.station,
    circle: typed.circle?.trim() || undefined, // The empty name is a circle like any other.
    prompt: typed.prompt,
    tools: typed.tools?.split(/[\s,]+/).filter(Boolean),
    debounce: amount("debounce") ?? 0,
    feed: typed.feed === "Yes",
    budget: { tokens: amount("tokens"), cost: amount("cost") },
    data: json("data") ?? {},
    external_tools: json("external_tools") ?? [],
    dials: {
      boldness: amount("boldness"),
      verbosity: amount("verbosity"),
      patience: typed.patience || undefined,
      brainy: typed.brainy || undefined,
      extra: json("extra"),
    },
  };
}
