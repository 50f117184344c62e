// Helpers that every part of the page uses, mostly for making elements.

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string} name
 * @property {string | null} branch
 * @property {string | null} profile
 * @property {string} model
 * @property {string | null} mode
 * @property {number} edits A counter that moves whenever the session may have changed a file.
 * @property {boolean} mayBypass
 * @property {number} contextTokens
 * @property {number} contextWindow
 * @property {string} cost
 * @property {{content: string, status: string}[]} todos
 * @property {number} jobs
 * @property {string[]} waiting
 * @property {boolean} open Whether it runs in this server.
 * @property {boolean} busy
 * @property {string | null} activity
 */

/** Whether the keyboard is most likely one that covers half the screen. */
export const isTouch = matchMedia("(pointer: coarse)").matches;

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 * @returns {T}
 */
export function find(id, kind) {
  const found = document.getElementById(id);
  if (found instanceof kind) return found;
  throw new Error(`the page has no ${id}`);
}

/** @param {string} id */
export function part(id) {
  return find(id, HTMLElement);
}

/**
 * Strings among the children become text, never markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/**
 * @param {string} label
 * @param {() => unknown} press
 */
export function button(label, press, className = "") {
  const element = make("button", className, label);
  element.addEventListener("click", press);
  return element;
}

/**
 * On a narrow screen each row becomes a list, whose labels are the header's.
 * @param {string[]} header
 * @param {(Node | string)[][]} rows
 */
export function table(header, rows) {
  /**
   * @param {Node | string} content
   * @param {number} column
   */
  const cell = (content, column) => {
    const element = make("td", "", content);
    element.dataset.label = header[column];
    return element;
  };
  const head = make("tr", "", ...header.map((title) => make("th", "", title)));
  const body = rows.map((cells) => make("tr", "", ...cells.map(cell)));
  return make("table", "listing", make("thead", "", head), make("tbody", "", ...body));
}

/**
 * @param {number} added
 * @param {number} removed
 */
export function lineCounts(added, removed) {
  return make("span", "facts", make("ins", "", `+${added}`), " ", make("del", "", `−${removed}`));
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {string} time */
export function age(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 60) return minutes < 1 ? "now" : `${minutes}m`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / (24 * 60))}d`;
}

/**
 * The only way for markup to enter the page. The server's renderer has escaped all text in it.
 * @param {string} html
 */
export function rendered(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  // A wide table scrolls, which keys can do only where the focus is.
  for (const wide of template.content.querySelectorAll("table")) wide.tabIndex = 0;
  return template.content;
}

/** @param {unknown} error */
export function reason(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {string} text An empty text hides the problem that is shown. */
export function showProblem(text) {
  part("problem-text").textContent = text;
  part("problem").hidden = !text;
}

export function currentId() {
  return location.hash.slice(1);
}

export function focusPrompt() {
  part(isTouch ? "conversation" : "prompt").focus({ preventScroll: true });
}

/**
 * Keeps text for as long as this tab lives, across reloads.
 * @param {string} key
 * @param {string} text
 */
export function keep(key, text) {
  try {
    if (text) sessionStorage.setItem(key, text);
    else sessionStorage.removeItem(key);
  } catch {
    // The text is too large to store, and an older one must not be restored in its place.
    sessionStorage.removeItem(key);
  }
}

/** @param {string} key */
export function kept(key) {
  return sessionStorage.getItem(key) ?? "";
}

/**
 * Moves the focus among `items` with two arrow keys.
 * @param {KeyboardEvent} event
 * @param {HTMLElement[]} items
 * @param {[string, string]} keys The keys that move back and forward.
 */
export function rove(event, items, keys = ["ArrowUp", "ArrowDown"]) {
  if (!keys.includes(event.key)) return;
  event.preventDefault();
  const at = items.findIndex((item) => item === document.activeElement);
  items.at((at + (event.key === keys[0] ? -1 : 1)) % items.length)?.focus();
}
