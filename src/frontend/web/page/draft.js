// What the user has typed for a session and not sent: text, images and comments on lines.
//
// The server keeps it in a file. The tab has a copy of what was typed in it, which serves while the
// server cannot be reached, and keeps two tabs on one session apart. A write names what it replaces,
// so that it removes nothing which another tab or device has left.

import { currentId, keep, kept } from "./basics.js";
import { pathOf, request } from "./server.js";

/**
 * @typedef {object} Parts
 * @property {string} text
 * @property {string[]} images Data addresses.
 * @property {import("./comments.js").LineComment[]} comments
 *
 * @typedef {[key: string, text: string, images: string[]]} Returned Input that has come back unsent.
 */

const NAMES = /** @type {const} */ (["text", "images", "comments"]);
const SAVE_DELAY_MS = 300;

/** @type {Map<string, Draft>} */
const drafts = new Map();

/** Fires `change` whenever a part of any draft has changed, and `load` when a draft was read. */
export const draftEvents = new EventTarget();

export function draftOf(id = currentId()) {
  const draft = drafts.get(id) ?? new Draft(id);
  drafts.set(id, draft);
  return draft;
}

/** @param {Parts[keyof Parts]} part */
function fingerprints(part) {
  return [part].flat().map((item) => {
    const text = typeof item === "string" ? item : item.id;
    let hash = 0x811c9dc5;
    for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
    return hash >>> 0;
  });
}

class Draft {
  /** @type {Parts} */
  parts = { text: "", images: [], comments: [] };
  /** @type {Set<keyof Parts>} The parts that were last changed in this tab. */
  #own = new Set();
  /** @type {Partial<Parts> & {taken?: string[]}} */
  #unsaved = {};
  #saving = Promise.resolve();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;

  /** @param {string} id */
  constructor(id) {
    this.id = id;
    for (const name of NAMES) {
      const copy = kept(`${name} ${id}`);
      if (copy) this.#set({ [name]: JSON.parse(copy) });
    }
  }

  /** Takes in what other tabs, other devices and the session have left. */
  async load() {
    await this.save();
    /** @type {Parts & {returned: Returned[]} | null} */
    const stored = await request(pathOf(this.id, "draft")).catch(() => null);
    for (const name of NAMES) {
      if (!stored || this.#own.has(name)) continue;
      Object.assign(this.parts, { [name]: stored[name] });
      this.#noteStored(name, fingerprints(stored[name]));
    }
    this.takeBack(stored?.returned ?? []);
    for (const name of ["change", "load"]) draftEvents.dispatchEvent(new Event(name));
  }

  /** @param {Partial<Parts>} parts */
  change(parts) {
    this.#set(parts);
    for (const [name, value] of Object.entries(parts)) keep(`${name} ${this.id}`, JSON.stringify(value));
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.save(), parts.images ? 0 : SAVE_DELAY_MS);
    draftEvents.dispatchEvent(new Event("change"));
  }

  /** @param {Returned[]} returned */
  takeBack(returned) {
    const fresh = returned.filter(([key]) => !kept(`returned ${key}`));
    if (!fresh.length) return;
    for (const [key] of fresh) keep(`returned ${key}`, "taken");
    this.#unsaved.taken = [...(this.#unsaved.taken ?? []), ...fresh.map(([key]) => key)];
    this.change({
      text: [...fresh.map(([, text]) => text), this.parts.text].filter(Boolean).join("\n"),
      images: [...fresh.flatMap(([, , images]) => images), ...this.parts.images],
    });
  }

  save() {
    this.#saving = this.#saving.then(() => this.#send());
    return this.#saving;
  }

  /** @param {Partial<Parts>} parts */
  #set(parts) {
    Object.assign(this.parts, parts);
    Object.assign(this.#unsaved, parts);
    for (const name of NAMES) if (name in parts) this.#own.add(name);
  }

  /**
   * @param {keyof Parts} name
   * @returns {number[]} The fingerprints of what the server may have of this tab's part.
   */
  #stored(name) {
    return JSON.parse(kept(`stored ${name} ${this.id}`) || "[]");
  }

  /**
   * @param {keyof Parts} name
   * @param {number[]} prints
   */
  #noteStored(name, prints) {
    keep(`stored ${name} ${this.id}`, JSON.stringify([...new Set(prints)]));
  }

  /** What fails is sent with the next change, or when the connection returns. */
  async #send() {
    const update = this.#unsaved;
    if (!Object.keys(update).length) return;
    this.#unsaved = {};
    const sent = NAMES.filter((name) => name in update).map((name) => ({ name, prints: fingerprints(this.parts[name]) }));
    const replaces = sent.flatMap(({ name }) => this.#stored(name));
    // A write may arrive although its answer does not.
    for (const { name, prints } of sent) this.#noteStored(name, [...this.#stored(name), ...prints]);
    try {
      await request(pathOf(this.id, "draft"), { ...update, replaces });
    } catch {
      const taken = [...(update.taken ?? []), ...(this.#unsaved.taken ?? [])];
      this.#unsaved = { ...update, ...this.#unsaved, taken };
      return;
    }
    for (const { name, prints } of sent) this.#noteStored(name, prints);
    for (const name of NAMES) {
      if (this.parts[name].length || name in this.#unsaved) continue;
      this.#own.delete(name);
      keep(`${name} ${this.id}`, "");
    }
  }
}

document.addEventListener("visibilitychange", () => drafts.forEach((draft) => draft.save()));
