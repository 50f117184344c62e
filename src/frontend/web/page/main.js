// Follows the session that the address names. With none, the page shows the board.

import { currentId, find, focusPrompt, make, part, showProblem } from "./basics.js";
import { askingCount, followBoard } from "./board.js";
import { answer, pressChoice, showCard, waitingCard } from "./card.js";
import { showControls } from "./composer.js";
import { clearRows, showRows } from "./conversation.js";
import { draftOf } from "./draft.js";
import { showOpener } from "./opener.js";
import { clearPanels, refreshPanel, selectTab } from "./panels.js";
import { clearReview, isOfTrial, refreshTrial } from "./review.js";
import { act, listen, pathOf } from "./server.js";
import { refreshSessions, showList } from "./sessions.js";
import { setCommands } from "./suggestions.js";

/**
 * @typedef {import("./basics.js").Session} Session
 *
 * @typedef {object} News Each part is there if it has changed.
 * @property {import("./conversation.js").Rows} [rows]
 * @property {Session} [session]
 * @property {import("./card.js").Card | null} [card]
 * @property {import("./suggestions.js").Command[]} [commands]
 * @property {import("./draft.js").Returned[]} [returned]
 * @property {string} [project] The session's project, if the list shows a different one.
 * @property {string} [problem]
 */

const LIST_POLL_MS = 3000;

/** @type {(() => void) | undefined} */
let disconnect;
/** @type {Session | null} */
let current = null;
let project = "";
let lastSummary = "";
let lastEdits = "";

function visit() {
  const tab = isOfTrial(currentId()) && !part("changes").hidden ? "changes" : "conversation";
  project = "";
  showBoard(currentId() === "");
  showProblem("");
  showList(false);
  clearRows();
  clearPanels();
  clearReview();
  showCard(null);
  selectTab(tab);
  connect();
  refreshSessions();
}

/** @param {boolean} isShown */
function showBoard(isShown) {
  current = null;
  part("board").hidden = !isShown;
  part("home").ariaCurrent = String(isShown);
  part("session").hidden = true;
  showTitle();
}

/** A hidden tab gives up its connection, since a browser allows a server only six. */
function connect() {
  disconnect?.();
  const id = currentId();
  if (!id || document.hidden) return;
  // News waits for the draft to load, so that nothing can be typed over it.
  let loaded = Promise.resolve();
  let isConnected = true;
  const close = listen(
    pathOf(id, "feed"),
    (/** @type {News} */ news) => loaded.then(() => isConnected && hear(news)),
    (isOpen) => {
      part("offline").hidden = isOpen;
      if (isOpen) loaded = draftOf(id).load();
    },
  );
  disconnect = () => {
    isConnected = false;
    close();
  };
}

/** @param {News} news */
function hear(news) {
  if (news.session && news.session.id !== currentId()) {
    // A command such as /fork has led to another session.
    disconnect?.();
    location.hash = news.session.id;
    return;
  }
  project = news.project ?? project;
  if (news.problem) {
    showBoard(true);
    showProblem(news.problem);
    return;
  }
  if (!current) {
    part("board").hidden = true;
    part("session").hidden = false;
    if (document.activeElement !== part("search")) focusPrompt();
  }
  current = news.session ?? current;
  if (news.rows) showRows(news.rows);
  if (news.card !== undefined) showCard(news.card);
  if (news.commands) setCommands(news.commands);
  if (news.returned) draftOf().takeBack(news.returned);
  if (current && (news.session || news.card !== undefined)) showSession(current);
}

/** @param {Session} session */
function stateOf({ open, busy }) {
  if (!open) return "stored";
  if (waitingCard()) return "asking";
  return busy ? "working" : "idle";
}

/** @param {Session} session */
function showSession(session) {
  const state = stateOf(session);
  part("name").textContent = session.name;
  part("state").className = `badge ${state}`;
  part("state").textContent = state;
  part("resume").hidden = session.open;
  part("end").hidden = !session.open;
  const download = `${session.name}.html`;
  Object.assign(find("export", HTMLAnchorElement), { href: pathOf(session.id, "export"), download });
  const filled = Math.round((100 * session.contextTokens) / session.contextWindow);
  const facts = [
    project && `in ${project}`,
    session.branch,
    session.profile,
    session.contextWindow && `${filled}% of context`,
    session.jobs && `jobs: ${session.jobs}`,
    session.cost,
    session.model,
  ];
  part("facts").textContent = facts.filter(Boolean).join(" · ");
  part("waiting").replaceChildren(...session.waiting.map((text) => make("li", "", `Waiting: ${text}`)));
  showTodos(session.todos);
  showControls(session);
  showTitle();

  const summary = [state, session.name].join();
  const edits = [summary, session.edits, session.mode, session.model, session.profile, session.cost].join();
  if (summary !== lastSummary) refreshSessions();
  if (edits !== lastEdits) refreshPanel();
  [lastSummary, lastEdits] = [summary, edits];
}

function showTitle() {
  const mark = askingCount() ? `(${askingCount()}) ` : "";
  document.title = `${mark}${current ? `${current.name} · ` : ""}Bonnie`;
}

/** @param {Session["todos"]} todos */
function showTodos(todos) {
  const done = todos.filter(({ status }) => status === "completed").length;
  const doing = todos.find(({ status }) => status === "in_progress")?.content;
  part("todos").hidden = done === todos.length;
  part("todo-count").textContent = `To-dos: ${done} of ${todos.length} done${doing ? ` · ${doing}` : ""}`;
  part("todo-list").replaceChildren(...todos.map(({ content, status }) => make("li", status, content)));
}

/**
 * Says whether the key was a shortcut. Letters go by position, since Alt changes them on a Mac.
 * @param {KeyboardEvent} event
 */
function pressShortcut({ key, code, altKey, ctrlKey, metaKey, shiftKey, target }) {
  if (key === "Escape") {
    // Elsewhere, Esc is meant for a list, a menu or a comment.
    if (!(target instanceof Element && target.matches("#conversation, #conversation *, footer :not(select, option)"))) return false;
    if (waitingCard()?.isPermission === false) answer({});
    else if (current?.busy) act({ do: "stop" });
    return true;
  }
  // Where Alt and a digit types a sign such as \ or |, that sign must not answer a card.
  if (!altKey || ctrlKey || metaKey || /^[[\]{}|\\~]$/.test(key)) return false;
  if (code === "KeyK") {
    showList(true);
    part("search").focus();
  } else if (code === "KeyB") location.hash = "";
  else if (code === "KeyN" && key !== "Dead") showOpener("start");
  // Without Shift, these keys switch the browser's tabs.
  else if (shiftKey && /^Digit[1-9]$/.test(code) && waitingCard()) pressChoice(Number(code.at(-1)) - 1);
  else return false;
  return true;
}

addEventListener("keydown", (event) => {
  // A key that is held down must not run on into the next card.
  if (event.defaultPrevented || event.isComposing || event.repeat) return;
  if (!document.querySelector("dialog[open], :popover-open") && pressShortcut(event)) event.preventDefault();
});
addEventListener("hashchange", visit);
document.addEventListener("visibilitychange", connect);
part("end").addEventListener("click", () => act({ do: "end" }));
part("session-actions").addEventListener("click", () => part("session-actions").togglePopover(false));
part("problem-close").addEventListener("click", () => showProblem(""));
find("todos", HTMLDetailsElement).open = matchMedia("(min-height: 48rem) and (min-width: 46rem)").matches;
setInterval(() => document.hidden || (refreshSessions(), refreshTrial()), LIST_POLL_MS);
followBoard(() => {
  showTitle();
  if (!document.hidden) refreshSessions();
});
visit();
