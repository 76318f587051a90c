// Keeping what is on the screen up to date.
//
// The console asks again and again, and holds no stream open. So a tab takes none of the browser's
// few connections, a hidden tab costs nothing, and a restart of the daemon is only a failed round.

import { Failure } from "./api.js";
import { h, patch } from "./dom.js";
import { capitalized } from "./format.js";
import { button, empty } from "./parts.js";
import { steadily } from "./presses.js";

const REST = 40; // After each round it rests this many times as long, so turns keep the daemon.
const LONGEST_REST = 60_000;
const RETRY = 1000;

const nudges = new EventTarget();
document.addEventListener("visibilitychange", refresh);

/** Have everything on the screen load again at once. */
export function refresh() {
  nudges.dispatchEvent(new Event("refresh"));
}

/**
 * An element that shows what `draw` gives, and draws it again until the signal is aborted.
 * @param {AbortSignal} signal
 * @param {() => Promise<Child>} draw
 * @param {object} [options]
 * @param {() => number} [options.every] The seconds between rounds. With Infinity, only a refresh.
 * @param {number} [options.rest]
 * @param {(error: unknown) => Child} [options.failed]
 * @param {Child} [options.loading]
 */
export function live(signal, draw, options = {}) {
  const { every = () => 3, rest = REST, failed = failure, loading = skeleton() } = options;
  const element = h("div.live", { "aria-busy": "true" }, loading);
  let [drawn, stale] = [false, false];
  let lastTook = 0;
  let wake = () => {};
  const nudge = () => {
    stale = true;
    wake();
  };
  nudges.addEventListener("refresh", nudge, { signal });
  signal.addEventListener("abort", nudge);

  /** Returns the milliseconds until the next round. */
  async function round() {
    const [began, asked] = [performance.now(), location.hash];
    // The person has asked for something else meanwhile, and might press a button of the old thing.
    const isOutdated = () => stale && location.hash !== asked;
    try {
      const content = await draw();
      if (isOutdated()) return 0;
      steadily(() => patch(element, content));
      drawn = true;
      // One slow round, such as the first, says little about the next.
      const took = performance.now() - began;
      const usual = Math.min(took, lastTook);
      lastTook = took;
      return Math.max(every() * 1000, Math.min(usual * rest, LONGEST_REST));
    } catch (error) {
      // While the daemon is away, what was last shown is of more use than an error.
      const isAway = error instanceof Failure && [0, 503].includes(error.status);
      if (!(drawn && isAway)) patch(element, failed(error));
      return isAway ? RETRY : 5 * RETRY;
    } finally {
      if (!isOutdated()) element.removeAttribute("aria-busy");
    }
  }

  (async () => {
    while (!signal.aborted) {
      stale = false;
      const pause = document.hidden && drawn ? Infinity : await round();
      if (stale) continue;
      await new Promise((resolve) => {
        wake = () => resolve(null);
        if (pause < Infinity) setTimeout(wake, pause);
      });
    }
  })();
  return element;
}

export function skeleton() {
  const bars = [h("i"), h("i"), h("i")];
  return h("div.skeleton", { role: "status", "aria-label": "Loading" }, bars);
}

/** @param {unknown} error */
export function failure(error) {
  const status = error instanceof Failure ? error.status : null;
  const titles = { 0: "No connection", 403: "Not allowed", 404: "Not found" };
  const title = titles[/** @type {0} */ (status)] ?? "This could not be loaded";
  return empty("warning", title, explained(error), button("Try again", refresh));
}

/** @param {unknown} error */
export function explained(error) {
  return capitalized(error instanceof Error ? error.message : `${error}`).replace(/\.?$/, ".");
}
