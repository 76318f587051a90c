// A turn's requests, tool calls and delegates along one line of time.

import { Failure, get } from "../api.js";
import { h } from "../dom.js";
import { capitalized, duration, money, number } from "../format.js";
import { icon } from "../icons.js";
import { windowLink } from "../links.js";
import { card, facts, notice, term } from "../parts.js";

/**
 * @typedef {object} Span
 * @property {import("../icons.js").Icon} sign
 * @property {string} label
 * @property {number} depth How many delegates down it is.
 * @property {number} start
 * @property {[string, number][]} stretches Each has a tone and its seconds.
 * @property {string | null} error
 * @property {[Child, Child][]} details
 */

const LEGEND = {
  quiet: "Waiting",
  soft: "Before the first word",
  accent: "Answering",
  good: "Tool",
  bad: "Failed",
};

/** @param {Trace} trace */
export async function waterfall(trace) {
  const spans = await spansOf(trace, 0);
  if (!spans.length) {
    const words = trace.reply
      ? "No request is recorded. A person answered, or the turn was copied from another window."
      : "Each request and call will show here when it has ended.";
    return card("Timeline", null, h("p.none", null, words));
  }
  const zero = Math.min(...spans.map((span) => span.start));
  const whole = Math.max(...spans.map((span) => span.start + length(span) - zero), 0.001);
  const rows = spans.map((span) => {
    const bars = span.stretches
      .filter(([, seconds], index) => seconds > whole / 500 || index === span.stretches.length - 1)
      .map(([tone, seconds]) =>
        h("i", { "data-tone": tone, style: `width:${(100 * seconds) / whole}%` }),
      );
    return h(
      "details.span",
      null,
      h(
        "summary",
        null,
        h(
          "span.row",
          { style: `padding-left:${span.depth}rem` },
          icon(span.error ? "warning" : span.sign),
          h("span.clipped", null, span.label),
        ),
        h(
          "span.track",
          null,
          h("span", { style: `width:${(100 * (span.start - zero)) / whole}%` }),
          bars,
        ),
        h("span.number.muted", null, duration(length(span))),
      ),
      h(
        "div.stack.padded",
        null,
        span.error && notice("bad", capitalized(span.error)),
        facts(span.details),
      ),
    );
  });
  const legend = Object.entries(LEGEND).map(([tone, words]) =>
    h("span.key", { "data-tone": tone }, words),
  );
  return card("Timeline", legend, h("div.spans", null, rows));
}

/** @param {Span} span */
function length(span) {
  return span.stretches.reduce((sum, [, seconds]) => sum + seconds, 0);
}

/** @param {Trace} trace @param {number} depth @returns {Promise<Span[]>} */
async function spansOf(trace, depth) {
  const groups = trace.attempts.map((one, index) => [attemptSpan(one, index, depth)]);
  for (const call of trace.calls) {
    const below = await Promise.all(call.delegates.map((name) => delegateSpans(name, depth + 1)));
    groups.push([callSpan(call, depth), ...below.flat()]);
  }
  return groups.sort(([a], [b]) => a.start - b.start).flat();
}

/** A delegate that was deleted has no trace, and its call still names it.
 * @param {string} window @param {number} depth */
async function delegateSpans(window, depth) {
  try {
    return await spansOf(await get("/trace", { window, turn: 1 }), depth);
  } catch (error) {
    if (error instanceof Failure && [400, 404].includes(error.status)) return [];
    throw error;
  }
}

/** @param {Attempt} attempt @param {number} index @param {number} depth @returns {Span} */
function attemptSpan(attempt, index, depth) {
  const { usage, error, seconds, first_delta } = attempt;
  const silent = error ? 0 : (first_delta ?? 0);
  return {
    sign: "thought",
    label: `${attemptName(attempt, index)} · ${attempt.model}`,
    depth,
    start: attempt.start,
    stretches: [
      ["quiet", attempt.in_line],
      ["soft", silent],
      [error ? "bad" : "accent", seconds - silent],
    ],
    error,
    details: [
      [term("shop", "Shop"), attempt.shop],
      [term("station", "Station"), attempt.station],
      ["HTTP status", attempt.status],
      ["In line", duration(attempt.in_line)],
      ["First word after", duration(first_delta)],
      ["Input tokens", number(usage.input_tokens)],
      ["Of them cached", number(usage.cached_tokens)],
      ["Output tokens", number(usage.output_tokens)],
      ["Cost", money(usage.cost)],
      ["The shop's id for it", attempt.request_id],
    ],
  };
}

/** @param {Attempt} attempt @param {number} index */
export function attemptName({ purpose }, index) {
  return `Request ${index + 1}${purpose === "turn" ? "" : ` (${purpose})`}`;
}

/** @param {CallTrace} call @param {number} depth @returns {Span} */
function callSpan({ id, name, start, waited, seconds, ok, delegates, usage }, depth) {
  const links = delegates.map((one) => h("p", null, windowLink(one)));
  return {
    sign: delegates.length ? "fork" : "tool",
    label: name,
    depth,
    start,
    stretches: [
      ["quiet", waited],
      [ok ? "good" : "bad", seconds],
    ],
    error: ok ? null : "The call failed or was denied. The conversation has its result.",
    details: [
      ["Call", id],
      ["Waited for a person", waited ? duration(waited) : null],
      ["Ran for", duration(seconds)],
      [term("delegate", "Delegates"), links.length ? links : null],
      ["Their cost", links.length ? money(usage.cost) : null],
    ],
  };
}
