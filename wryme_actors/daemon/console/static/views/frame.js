// What every view of one window has around it: its name, state, actions and tabs.

import { get, may, post } from "../api.js";
import { action } from "../dialogs.js";
import { h } from "../dom.js";
import { count, money, tokens } from "../format.js";
import { icon } from "../icons.js";
import { address, windowLink } from "../links.js";
import { failure, live } from "../live.js";
import { button, menu, statePill, term } from "../parts.js";
import { clear, exportWindow, fork, remove } from "./actions.js";

const TABS = {
  window: "Conversation",
  "window/turns": "Turns",
  "window/book": "Book",
  "window/settings": "Settings",
};

/**
 * @param {string} name
 * @param {keyof typeof TABS} tab
 * @param {AbortSignal} signal
 * @param {Child} content
 * @param {(now: Live) => Promise<void>} [follow] It is told of each look at the window.
 */
export function windowFrame(name, tab, signal, content, follow) {
  const body = h("div.window-body", null, content);
  let isAnswering = false;
  const draw = async () => {
    /** @type {Live} */
    const now = await get("/live", { window: name });
    body.hidden = false;
    await follow?.(now);
    isAnswering = now.listed.state === "running";
    return [title(now), tabs(name, tab, now)];
  };
  /** @param {unknown} error */
  const failed = (error) => {
    body.hidden = true;
    return failure(error);
  };
  const every = () => (!follow ? 2 : isAnswering ? 0.15 : 1);
  const head = live(signal, draw, { every, failed, rest: 15 });
  head.classList.add("window-head");
  return [head, body];
}

/** @param {Live} now */
function title({ info: { name, paused }, listed }) {
  const toggle = action(() => post(paused ? "/resume" : "/pause", name));
  return h(
    "div.window-title",
    null,
    h(
      "a.button.ghost.square",
      { href: address("windows"), "aria-label": "All windows" },
      icon("left"),
    ),
    h("h1", { dir: "auto", title: name }, name || "(no name)"),
    statePill(listed.state),
    h(
      "div.row",
      null,
      may("approve") &&
        button(paused ? "Resume" : "Pause", toggle, { icon: paused ? "play" : "pause" }),
      menu(
        "More actions",
        may("say") && button("Fork", () => fork(name), { icon: "fork" }),
        button(
          "Export",
          action(() => exportWindow(name)),
          { icon: "download" },
        ),
        may("say") && button("Start afresh", () => clear(name), { icon: "rewind" }),
        may("administer") &&
          button("Delete", () => remove(name), { icon: "trash", kind: "danger" }),
      ),
    ),
  );
}

/** @param {string} name @param {string} chosen @param {Live} now */
function tabs(name, chosen, { listed }) {
  const links = Object.entries(TABS).map(([view, label]) =>
    h("a", { href: address(view, { name }), "aria-current": view === chosen && "page" }, label),
  );
  const about = [
    listed.parent !== null && [term("delegate", "Delegate"), " of ", windowLink(listed.parent)],
    listed.station && [term("station", "Station"), ` ${listed.station}`],
    count(listed.turns, "turn"),
    `${tokens(listed.usage)} tokens`,
    listed.usage.cost !== null && `cost ${money(listed.usage.cost)}`,
  ];
  const spans = about.filter(Boolean).map((one) => h("span", null, one));
  const summary = h("p.muted.dotted.wide", null, spans);
  return h("div.tabs", null, h("nav", { "aria-label": "This window" }, links), summary);
}
