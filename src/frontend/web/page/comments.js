// Comments on lines of the changes. They are part of the draft until they go as one message.

import { button, count, find, make } from "./basics.js";
import { cellsOf, lineOf } from "./diff.js";
import { draftEvents, draftOf } from "./draft.js";
import { act } from "./server.js";

/**
 * @typedef {object} LineComment
 * @property {string} id
 * @property {string} path
 * @property {boolean} isOld Whether its line is one that was removed.
 * @property {string} rival The fork that the old side showed, if it was one.
 * @property {number} line
 * @property {string} code
 * @property {string} text
 */

const MAX_QUOTED = 300;

export const sendButton = find("send-comments", HTMLButtonElement);

/** @type {Map<string, HTMLElement>} Each comment's editor, which is kept when its diff is redrawn. */
const editors = new Map();

export function comments() {
  return draftOf().parts.comments;
}

/**
 * @param {string} id
 * @param {Partial<LineComment> | null} change With none, the comment is removed.
 */
function update(id, change) {
  const changed = (/** @type {LineComment} */ it) => (change ? [{ ...it, ...change }] : []);
  draftOf().change({ comments: comments().flatMap((it) => (it.id === id ? changed(it) : [it])) });
}

/**
 * @param {string} path
 * @param {string} rival
 * @param {HTMLElement} cell
 */
export function commentOn(path, rival, cell) {
  const at = lineOf(cell);
  const known = comments().find((it) => it.path === path && it.line === at.line && it.code === at.code);
  const comment = known ?? { id: crypto.randomUUID(), path, rival: at.isOld ? rival : "", text: "", ...at };
  if (!known) draftOf().change({ comments: [...comments(), comment] });
  const editor = editorOf(comment);
  if (!editor.isConnected) below(cell).after(editor);
  editor.querySelector("textarea")?.focus();
}

/** @param {Element} cell */
function below(cell) {
  return cell.closest(".pair") ?? cell;
}

/**
 * Puts each of the file's comments under the nearest line that still has its code.
 * @param {string} path
 * @param {Element} diff
 */
export function placeComments(path, diff) {
  const own = comments().filter((it) => it.path === path);
  const cells = own.length ? cellsOf(diff).map((cell) => ({ cell, ...lineOf(cell) })) : [];
  for (const comment of own) {
    const distance = (/** @type {{line: number}} */ { line }) => Math.abs(line - comment.line);
    const same = cells.filter(({ code, isOld }) => code === comment.code && isOld === comment.isOld);
    const [nearest] = same.toSorted((a, b) => distance(a) - distance(b));
    if (nearest && distance(nearest)) update(comment.id, { line: nearest.line });
    const editor = editorOf({ ...comment, line: nearest?.line ?? comment.line });
    if (nearest) below(nearest.cell).after(editor);
    else diff.prepend(editor);
    editor.classList.toggle("stray", !nearest);
  }
}

/** @param {LineComment} comment */
export function editorOf(comment) {
  const editor = editors.get(comment.id) ?? newEditor(comment);
  editors.set(comment.id, editor);
  editor.querySelector("label > small")?.replaceChildren(`Comment on ${placeOf(comment)}`);
  return editor;
}

/** @param {LineComment} comment */
function newEditor({ id, code, text }) {
  const field = Object.assign(make("textarea", ""), { rows: 2, value: text });
  const leave = () => {
    const [above, diff] = [editor.previousElementSibling, editor.parentElement];
    const line = [...(above?.matches(".pair") ? above.children : [above])].findLast((it) => it?.matches("[data-line]"));
    (line instanceof HTMLElement ? line : diff)?.focus();
  };
  const remove = () => {
    leave();
    update(id, null);
  };
  const label = make("label", "", make("small", ""), make("code", "", code), field);
  const editor = make("div", "line-comment", label, button("Remove", remove));
  field.addEventListener("input", () => update(id, { text: field.value }));
  field.addEventListener("keydown", (event) => {
    if (event.key === "Escape") (field.value.trim() ? leave : remove)();
    else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) sendButton.click();
  });
  return editor;
}

/** @param {LineComment} comment */
function placeOf({ path, line, isOld, rival }) {
  if (!isOld) return `${path}:${line}`;
  return rival ? `${path}:${line} of the fork ${rival}` : `${path}:${line} (removed)`;
}

function written() {
  const filled = comments().filter(({ text }) => text.trim());
  return filled.toSorted((a, b) => a.path.localeCompare(b.path) || a.line - b.line);
}

/** Returns whether the comments were sent. A session that is busy takes them at its next step. */
export async function sendComments() {
  const [draft, sent] = [draftOf(), written()];
  /** @param {(comment: LineComment) => string} quote */
  const message = (quote) => {
    const parts = sent.map((it) => `${placeOf(it)}\n${quote(it)}${it.text.trim()}`);
    return ["Comments on your changes:", ...parts].join("\n\n");
  };
  sendButton.disabled = true;
  const text = message(({ code }) => `> ${code.trim().slice(0, MAX_QUOTED)}\n`);
  const worked = await act({ do: "send", text, typed: message(() => "") });
  sendButton.disabled = false;
  const isLeft = (/** @type {LineComment} */ it) => !sent.some(({ id, text: said }) => id === it.id && said === it.text);
  if (worked) draft.change({ comments: draft.parts.comments.filter((it) => it.text.trim() && isLeft(it)) });
  return worked;
}

draftEvents.addEventListener("change", () => {
  for (const [id, editor] of editors) {
    const comment = comments().find((it) => it.id === id);
    const field = editor.querySelector("textarea");
    if (comment && field && field.value !== comment.text) field.value = comment.text;
    if (comment) continue;
    editor.remove();
    editors.delete(id);
  }
  sendButton.hidden = !written().length;
  sendButton.textContent = `Send ${count(written().length, "comment")}`;
});
