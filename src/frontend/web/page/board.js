// The sessions of all projects that run or have news.
//
// A browser allows a server six connections, so one tab listens for all: the one last looked at.

import { age, currentId, lineCounts, make, part } from "./basics.js";
import { morph } from "./morph.js";
import { notify } from "./notifications.js";
import { act, listen } from "./server.js";

/**
 * @typedef {object} Active
 * @property {string | null} id A queued session has none.
 * @property {string} name
 * @property {string} project
 * @property {string} state
 * @property {string} detail
 * @property {string} since
 * @property {number | null} askId
 * @property {string | null} branch
 * @property {number} linesAdded
 * @property {number} linesRemoved
 * @property {string | null} cost
 * @property {number | null} pid
 *
 * @typedef {{rows: Active[], problem?: string}} Board
 */

const AGE_REFRESH_MS = 30_000;
const EMPTY = "No session is running or has news. One that you write to here runs on when you close the tab.";

const list = part("board-rows");
const otherTabs = new BroadcastChannel(location.pathname);

/** @type {Board | undefined} */
let board;
/** @type {(() => void) | undefined} Gives up this tab's turn to listen, or its wait for that. */
let resign;

export function askingCount() {
  return asking().length;
}

function asking() {
  return board?.rows.filter(({ state }) => state === "asking") ?? [];
}

/** @param {() => void} changed */
export function followBoard(changed) {
  /** @param {Board} news */
  const hear = (news) => {
    board = news;
    draw();
    changed();
  };
  /** @param {Board} news */
  const spread = (news) => {
    const known = board && asking();
    hear(news);
    // oxlint-disable-next-line unicorn/require-post-message-target-origin -- A channel has no target.
    otherTabs.postMessage(news);
    notify(asking(), known ?? asking());
  };
  otherTabs.addEventListener("message", ({ data }) => hear(data));
  document.addEventListener("visibilitychange", () => document.hidden || takeTurn(spread, true));
  takeTurn(spread, !document.hidden);
  setInterval(draw, AGE_REFRESH_MS);
}

/**
 * @param {(news: Board) => void} hear
 * @param {boolean} steal Whether to take over at once from the tab that listens, which a phone may have frozen.
 */
async function takeTurn(hear, steal) {
  resign?.();
  const turn = new AbortController();
  resign = () => turn.abort();
  const listening = () => {
    if (turn.signal.aborted) return undefined;
    const close = listen("board", hear, (isOpen) => currentId() || (part("offline").hidden = isOpen));
    return new Promise((done) => turn.signal.addEventListener("abort", () => done(close())));
  };
  // The request fails when another tab steals the lock.
  await navigator.locks.request(location.pathname, { steal }, listening).catch(() => {});
  if (!turn.signal.aborted) takeTurn(hear, false);
}

function draw() {
  if (!board) return;
  part("asking").hidden = !askingCount();
  part("asking").textContent = `${askingCount()} asking`;
  part("board-note").textContent = board.problem ?? (board.rows.length ? "" : EMPTY);
  morph(list, make("ul", "", ...board.rows.map(row)));
}

/** @param {Active} active */
function row({ id, name, project, state, detail, since, branch, linesAdded, linesRemoved, cost, pid }) {
  const facts = make("small", "", [project, branch, age(since), cost].filter(Boolean).join(" · "));
  if (linesAdded || linesRemoved) facts.append(" · ", lineCounts(linesAdded, linesRemoved));
  const title = make("span", "title", make("strong", "", name), make("span", `badge ${state}`, id ? state : "queued"));
  const link = make("a", "", title, facts, make("span", "detail", detail));
  if (id) link.href = `#${id}`;
  const end = Object.assign(make("button", "", "End"), { value: id ?? "", ariaLabel: `End ${name}` });
  end.hidden = !id || !(pid || state === "asking");
  return make("li", "", link, end);
}

// Rows move as their states change, so a click may land on another than was meant.
list.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  const id = target.value;
  if (confirm(`${target.ariaLabel}? Its turn stops, and it can be resumed.`)) act({ do: "end" }, id);
});
