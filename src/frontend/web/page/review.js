// The Changes tab: a session's files with their diffs, the ways to finish, and the forks of a trial.

import { button, count, currentId, find, isTouch, lineCounts, make, part, reason, showProblem, table } from "./basics.js";
import { commentOn, comments, editorOf, placeComments, sendButton, sendComments } from "./comments.js";
import { goToEnd } from "./conversation.js";
import { drawDiff, moveAmongLines } from "./diff.js";
import { draftEvents } from "./draft.js";
import { morph } from "./morph.js";
import { refreshPanel, selectTab } from "./panels.js";
import { act, pathOf, request } from "./server.js";

/**
 * @typedef {object} Change
 * @property {string} path
 * @property {string} action
 * @property {number} added
 * @property {number} removed
 * @property {string} digest
 * @property {import("./diff.js").Row[] | null} rows None for a diff that must be asked for.
 *
 * @typedef {object} Run
 * @property {string} outcome
 * @property {string | null} verify
 * @property {number} linesAdded
 * @property {number} linesRemoved
 * @property {string} answer
 * @property {string | null} problem
 *
 * @typedef {{session: {id: string, name: string, work: string | null, running: boolean}, cost: string, took: string, run: Run}} Fork
 * @typedef {{label: string, command: string, description: string}} Step
 */

/** How long diffs are drawn before the page is painted and keys are heard. */
const SLICE_MS = 10;
const LINE_HEIGHT_PX = 20;

const against = find("against", HTMLSelectElement);
const wide = matchMedia("(min-width: 70rem)");
const roomForList = matchMedia("(min-width: 88rem)");

/** @type {Map<string, FileView>} */
let views = new Map();
/** @type {Set<FileView>} The files that are still to be drawn, from the top. */
const undrawn = new Set();
let lastSteps = "";
/** @type {Fork[]} */
let trial = [];

class FileView {
  element = make("details", "file");
  link = button("", () => this.reveal());
  /** @type {Record<string, string> | null} What the user has asked to see beyond the usual. */
  #more = null;

  /** @param {Change} change */
  constructor(change) {
    this.change = change;
    this.element.open = true;
    this.element.append(make("summary", ""), make("div", ""));
    this.element.addEventListener("click", ({ target }) => target instanceof Element && this.#click(target));
    this.element.addEventListener("keydown", (event) => this.#press(event));
    this.#show(change);
  }

  /** @param {Change} change */
  update(change) {
    if (change.digest === this.change.digest) return;
    if (this.#more) this.#load(this.#more);
    else this.#show(change);
  }

  /** @param {Change} change */
  #show(change) {
    const { path, action, added, removed, rows } = change;
    this.change = change;
    const title = [pathLabel(path), make("span", "badge", action), lineCounts(added, removed)];
    this.element.firstElementChild?.replaceChildren(...title);
    this.link.replaceChildren(pathLabel(path), lineCounts(added, removed));
    this.element.style.setProperty("--height", `${(rows?.length ?? 2) * LINE_HEIGHT_PX}px`);
    undrawn.add(this);
  }

  /** @param {Record<string, string>} more */
  async #load(more) {
    try {
      const [change] = await changes({ ...more, file: this.change.path });
      if (change && !change.rows) throw new Error(`${change.path} is too large for this page; see \`clyde diff\`.`);
      this.#more = more;
      if (change) this.#show(change);
      this.draw();
    } catch (error) {
      showProblem(reason(error));
    }
  }

  draw() {
    undrawn.delete(this);
    const { path, rows } = this.change;
    const focused = this.element.contains(document.activeElement) ? document.activeElement : null;
    const diff = drawDiff(path, rows ?? [], isSplit());
    const body = make("div", "", diff);
    if (!rows) body.append(button("Show this long diff", () => this.#load({}), "more"));
    if (rows?.some(({ kind }) => kind === "gap")) {
      body.append(button("Show the whole file", () => this.#load({ whole: "true" }), "more"));
    }
    this.element.lastElementChild?.replaceWith(body);
    placeComments(path, diff);
    if (focused instanceof HTMLElement) (focused.isConnected ? focused : diff).focus({ preventScroll: true });
  }

  reveal() {
    if (undrawn.has(this)) this.draw();
    this.element.open = true;
    this.element.scrollIntoView();
    this.element.querySelector("summary")?.focus({ preventScroll: true });
  }

  /**
   * A finger has the whole line to aim at. A mouse has its margin, and selects in the rest.
   * @param {Element} target
   */
  #click(target) {
    const cell = target.closest("[data-line]");
    const isMeant = target.matches(".gutter, .sign") || (isTouch && getSelection()?.isCollapsed);
    if (cell instanceof HTMLElement && isMeant) commentOn(this.change.path, rival(), cell);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { target } = event;
    const diff = this.element.querySelector(".diff");
    if (diff) moveAmongLines(diff, event);
    if (event.key !== "Enter" || !(target instanceof HTMLElement && target.dataset.line)) return;
    event.preventDefault();
    commentOn(this.change.path, rival(), target);
  }
}

/** @param {string} path Shown so that it may wrap after a slash. */
function pathLabel(path) {
  return make("span", "subject", ...path.split(/(?<=\/)/).flatMap((name) => [name, make("wbr", "")]));
}

function isSplit() {
  return wide.matches && !localStorage.getItem("unified");
}

function rival() {
  return against.value && (against.selectedOptions[0]?.dataset.name ?? "");
}

/**
 * @param {Record<string, string>} [query]
 * @returns {Promise<Change[]>}
 */
function changes(query) {
  return request(pathOf(currentId(), "changes", against.value ? { ...query, against: against.value } : query));
}

export function clearReview() {
  showTrial([]);
  showSteps([]);
  clearFiles();
}

function clearFiles() {
  views.clear();
  undrawn.clear();
  for (const id of ["files", "file-links", "totals", "stray-comments"]) part(id).replaceChildren();
  part("file-list").hidden = true;
  showNote("Reading the changes…");
}

/** @param {string} text */
function showNote(text) {
  Object.assign(part("changes-note"), { textContent: text, hidden: !text });
}

export async function refreshReview() {
  const [id, compared] = [currentId(), against.value];
  const isWanted = () => id === currentId() && compared === against.value;
  /**
   * @template T
   * @param {Promise<T>} loading
   * @param {(loaded: T) => void} show
   */
  const shown = (loading, show) => loading.then((loaded) => isWanted() && show(loaded));
  await Promise.all([
    shown(changes(), showFiles),
    shown(request(pathOf(id, "steps")), showSteps),
    shown(request(pathOf(id, "trial")), showTrial),
  ]).catch((error) => isWanted() && showNote(reason(error)));
}

/**
 * A file whose diff is the same is left alone, with its folding, its selection and its comments.
 * @param {Change[]} files
 */
function showFiles(files) {
  const known = views;
  views = new Map(files.map((change) => [change.path, known.get(change.path) ?? new FileView(change)]));
  for (const [path, view] of known) {
    if (views.has(path)) continue;
    undrawn.delete(view);
    view.element.remove();
    view.link.parentElement?.remove();
  }
  /** @type {FileView | undefined} */
  let below;
  for (const change of files.toReversed()) {
    const view = views.get(change.path);
    view?.update(change);
    if (view && !view.element.isConnected) {
      part("files").insertBefore(view.element, below?.element ?? null);
      part("file-links").insertBefore(make("li", "", view.link), below?.link.parentElement ?? null);
    }
    below = view;
  }
  const sum = (/** @type {"added" | "removed"} */ key) => files.reduce((total, file) => total + file[key], 0);
  part("totals").replaceChildren(`${count(files.length, "file")} `, lineCounts(sum("added"), sum("removed")));
  part("file-list").hidden = files.length < 2;
  const none = against.value ? "The two forks have the same files." : "This session has changed no file.";
  showNote(files.length ? "" : none);
  showComments();
}

/** No comment is sent that the user cannot see, so those on files that are not shown go last. */
function showComments() {
  for (const comment of comments()) {
    const [view, editor] = [views.get(comment.path), editorOf(comment)];
    if (view && !view.element.contains(editor)) undrawn.add(view);
    if (view || editor.parentElement === part("stray-comments")) continue;
    editor.classList.add("stray");
    part("stray-comments").append(editor);
  }
  drawSome();
}

function drawSome() {
  const end = performance.now() + SLICE_MS;
  for (const view of undrawn) {
    view.draw();
    if (performance.now() > end) break;
  }
  part("files").ariaBusy = String(undrawn.size > 0);
  if (undrawn.size) setTimeout(drawSome);
}

function showLayout() {
  part("split").hidden = !wide.matches;
  part("split").ariaPressed = String(isSplit());
  views.forEach((view) => undrawn.add(view));
  drawSome();
}

/**
 * Each step runs a slash command, whose progress and result appear in the conversation.
 * @param {Step[]} steps
 */
function showSteps(steps) {
  if (JSON.stringify(steps) === lastSteps) return;
  lastSteps = JSON.stringify(steps);
  const buttons = steps.map(({ label, command, description }) => {
    const run = async () => (await act({ do: "queue", text: command })) && showConversation();
    return Object.assign(button(label, run), { title: description });
  });
  part("steps").replaceChildren(...buttons);
}

function showConversation() {
  selectTab("conversation");
  part("conversation").focus();
  goToEnd();
}

/** @param {string} id */
export function isOfTrial(id) {
  return trial.some(({ session }) => session.id === id);
}

/** The page follows only this session's feed, so it polls for the forks that still run. */
export async function refreshTrial() {
  const id = currentId();
  if (part("changes").hidden || !trial.some(({ session }) => session.running && session.id !== id)) return;
  const forks = await request(pathOf(id, "trial")).catch(() => trial);
  if (id === currentId()) showTrial(/** @type {Fork[]} */ (forks));
}

/** @param {Fork[]} forks */
function showTrial(forks) {
  trial = forks;
  const rivals = forks.filter(({ session }) => session.id !== currentId());
  part("trial").hidden = against.hidden = !rivals.length;
  const options = rivals.map(({ session }) => {
    const option = new Option(`Against ${session.name}`, session.id);
    option.dataset.name = session.name;
    return option;
  });
  morph(against, make("select", "", new Option("Against its start", ""), ...options));
  const rows = forks.map(({ session, run, cost, took }) => {
    const link = Object.assign(make("a", "", session.name), { href: `#${session.id}` });
    link.ariaCurrent = String(session.id === currentId());
    const ended = session.running && run.outcome === "interrupted" ? "working" : run.outcome;
    const outcome = session.work ?? ended;
    return [
      link,
      make("span", `badge ${outcome}`, outcome),
      run.verify ?? "none",
      lineCounts(run.linesAdded, run.linesRemoved),
      cost,
      took,
      make("span", "last-words", run.problem ?? run.answer),
    ];
  });
  const header = ["Fork", "Outcome", "Check", "Lines", "Cost", "Time", "Last words"];
  morph(part("trial"), make("div", "", table(header, rows)));
}

against.addEventListener("change", () => {
  clearFiles();
  refreshPanel();
});
part("split").addEventListener("click", () => {
  localStorage.setItem("unified", isSplit() ? "yes" : "");
  showLayout();
});
sendButton.addEventListener("click", async () => (await sendComments()) && showConversation());
draftEvents.addEventListener("load", () => views.size && showComments());
wide.addEventListener("change", showLayout);
const foldList = () => part("file-list").toggleAttribute("open", roomForList.matches);
roomForList.addEventListener("change", foldList);
foldList();
showLayout();
