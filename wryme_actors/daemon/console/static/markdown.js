// Models' Markdown. The daemon parses it, and only the elements named here are ever made of it.

import { send } from "./api.js";
import { h } from "./dom.js";
import { outsideLink } from "./links.js";

const PLAIN = /^(p|em|strong|s|code|blockquote|ul|li|br|hr|thead|tbody|tr)$/;
const BATCH = 50_000; // characters in one request, well within the daemon's limit

/** The texts that are on one screen, each with its tree. */
export class Markdown {
  /** @type {Map<string, Tree[] | null>} */
  #trees = new Map();

  /** Fetch the trees of these texts, and forget all others. @param {string[]} texts */
  async prepare(texts) {
    const wanted = new Set(texts.filter(Boolean));
    const missing = [...wanted].filter((text) => !this.#trees.has(text));
    while (missing.length) {
      let size = 0;
      const over = missing.findIndex((text, index) => {
        size += text.length;
        return index > 0 && size > BATCH;
      });
      const batch = missing.splice(0, over < 0 ? missing.length : over);
      const trees = await send("POST", "/markdown", {}, { texts: batch });
      for (const [index, text] of batch.entries()) this.#trees.set(text, trees[index]);
    }
    for (const text of this.#trees.keys()) if (!wanted.has(text)) this.#trees.delete(text);
  }

  /** A text that was too long to parse is shown whole, as it was written. @param {string} text */
  show(text) {
    const tree = this.#trees.get(text);
    return h(tree ? "div.prose" : "div.verbatim", { dir: "auto" }, tree?.map(build) ?? text);
  }
}

/** @param {Tree} node @returns {Child} */
function build(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, ...rest] = node;
  const children = rest.map(build);
  if (PLAIN.test(tag)) return h(tag, null, children);
  if (/^h[1-6]$/.test(tag)) return h(tag < "h3" ? "h2" : "h3", null, children);
  switch (tag) {
    case "a":
      return outsideLink(attributes.href, children);
    case "ol":
      return h(tag, { start: attributes.start }, children);
    case "th":
    case "td":
      return h(tag, { "data-align": attributes["data-align"] }, children);
    case "table":
      return h("div.scrolls", { tabindex: 0 }, h(tag, null, children));
    case "pre":
      return h("pre.code", { tabindex: 0 }, children);
    default:
      return h("span", { title: attributes.title }, children);
  }
}
