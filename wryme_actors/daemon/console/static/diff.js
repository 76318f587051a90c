// What changed between two texts, by lines.

const MOST_CELLS = 4_000_000; // Past this, all between the first and last change is one change.

/** @typedef {{mark: " " | "-" | "+", text: string}} Line */

/** @param {string[]} before @param {string[]} after @returns {Line[]} */
export function diff(before, after) {
  const shortest = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shortest && before[head] === after[head]) head += 1;
  while (tail < shortest - head && before.at(-1 - tail) === after.at(-1 - tail)) tail += 1;
  return [
    ...marked(" ", after.slice(0, head)),
    ...middle(before.slice(head, before.length - tail), after.slice(head, after.length - tail)),
    ...marked(" ", after.slice(after.length - tail)),
  ];
}

/** By the longest common subsequence. @param {string[]} old @param {string[]} fresh */
function middle(old, fresh) {
  /** @type {Line[]} */
  const lines = [];
  let [i, j] = [0, 0];
  if (old.length * fresh.length <= MOST_CELLS) {
    const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(fresh.length + 1));
    for (let a = old.length - 1; a >= 0; a--) {
      for (let b = fresh.length - 1; b >= 0; b--) {
        const skipping = Math.max(common[a + 1][b], common[a][b + 1]);
        common[a][b] = old[a] === fresh[b] ? common[a + 1][b + 1] + 1 : skipping;
      }
    }
    while (i < old.length && j < fresh.length) {
      if (old[i] === fresh[j]) {
        lines.push({ mark: " ", text: old[i] });
        [i, j] = [i + 1, j + 1];
      } else if (common[i + 1][j] >= common[i][j + 1]) lines.push({ mark: "-", text: old[i++] });
      else lines.push({ mark: "+", text: fresh[j++] });
    }
  }
  return [...lines, ...marked("-", old.slice(i)), ...marked("+", fresh.slice(j))];
}

/** @param {Line["mark"]} mark @param {string[]} texts @returns {Line[]} */
function marked(mark, texts) {
  return texts.map((text) => ({ mark, text }));
}
