// The rows of the conversation, which the server renders and numbers.

import { make, part, rendered } from "./basics.js";
import { morph } from "./morph.js";

/** @typedef {{replace: boolean, first: number, changed: [number, string][]}} Rows */

const CARD_MARGIN = 8;

const scroller = part("conversation");
const list = part("rows");

/** @type {Map<number, HTMLElement>} */
const rows = new Map();
/**
 * The rows that the user has folded or unfolded, which stay so when they change.
 * @type {WeakSet<Element>}
 */
const handled = new WeakSet();
let followsEnd = true;
let lastTop = 0;
let isNewCard = false;

export function clearRows() {
  rows.clear();
  list.replaceChildren();
  followsEnd = true;
}

/** @param {Rows} news */
export function showRows({ replace, first, changed }) {
  const last = changed.at(-1)?.[0] ?? -1;
  for (const [number, row] of rows) {
    if (number >= first && !(replace && number > last)) continue;
    row.remove();
    rows.delete(number);
  }
  if (replace && !rows.has(first)) clearRows();
  for (const [number, html] of changed) {
    const row = rows.get(number) ?? list.appendChild(make("div", ""));
    rows.set(number, row);
    const fresh = rendered(html);
    const [before, after] = [row.querySelector("details"), fresh.querySelector("details")];
    if (before && after && handled.has(row)) after.open = before.open;
    morph(row, fresh);
  }
  part("earlier").hidden = first === 0;
  follow();
}

export function goToEnd() {
  followsEnd = true;
  follow();
}

/** A card that is too tall for the window is shown from its start. */
function follow() {
  if (!followsEnd || scroller.hidden) return;
  const card = part("card");
  const start = card.hidden ? Infinity : card.offsetTop - CARD_MARGIN;
  const end = scroller.scrollHeight - scroller.clientHeight;
  // Do not pull back a user who has scrolled further into the card.
  if (scroller.scrollTop > start && !isNewCard) return;
  scroller.scrollTop = Math.min(start, end);
  [lastTop, isNewCard] = [scroller.scrollTop, false];
}

/**
 * Adjusts the scrolling after a card has come, gone or been replaced.
 * @param {boolean} wasInView Whether the one before it was on the screen.
 */
export function noteCard(wasInView) {
  followsEnd ||= wasInView;
  isNewCard = followsEnd;
  queueMicrotask(follow);
}

scroller.addEventListener("scroll", () => {
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 8;
  if (isAtEnd || scroller.scrollTop < lastTop) followsEnd = isAtEnd;
  lastTop = scroller.scrollTop;
});
const resizes = new ResizeObserver(follow);
for (const element of [scroller, part("card")]) resizes.observe(element);

list.addEventListener("click", ({ target }) => {
  const row = target instanceof Element && target.closest("summary")?.closest("#rows > div");
  if (row) handled.add(row);
});
