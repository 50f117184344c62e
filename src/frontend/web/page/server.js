// Talking to the server.

import { currentId, keep, kept, part, reason, showProblem } from "./basics.js";

const UNREACHABLE = "clyde cannot be reached. If `clyde bonnie` was restarted, open its new link.";
const RETRY_MS = 1000;

export const TOO_LARGE = "A message may be 16 MiB at most, with its images.";

/** This tab's id. It is stored only during a reload, since a duplicated tab would inherit it. */
export const TAB = kept("tab") || crypto.randomUUID();
addEventListener("pageshow", () => keep("tab", ""));
addEventListener("pagehide", () => keep("tab", TAB));

/**
 * Sends a GET, or a POST if there is a body. A refusal is thrown with the server's message.
 * @template T
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export async function request(path, body) {
  const text = JSON.stringify(body);
  const headers = { "content-type": "application/json" };
  // A small request may outlive the page, which browsers allow for 64 KiB in all.
  const options = body && { method: "POST", headers, body: text, keepalive: text.length < 8000 };
  const response = await fetch(path, options).catch(() => null);
  // A proxy answers with 502 or above when it cannot reach the server.
  if (!response || response.status >= 502) throw new Error(UNREACHABLE);
  noteReached();
  if (response.status === 413) throw new Error(TOO_LARGE);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function noteReached() {
  if (part("problem-text").textContent === UNREACHABLE) showProblem("");
}

/**
 * @param {string} id
 * @param {string} [below]
 * @param {Record<string, string>} [query]
 */
export function pathOf(id, below, query) {
  const path = ["sessions", encodeURIComponent(id), below].filter(Boolean).join("/");
  return `${path}?${new URLSearchParams({ ...query, tab: TAB })}`;
}

/**
 * Does something to a session, and says whether that worked.
 * @param {object} action
 */
export async function act(action, id = currentId()) {
  try {
    await request(pathOf(id), action);
    showProblem("");
    return true;
  } catch (error) {
    showProblem(reason(error));
    return false;
  }
}

/**
 * Hears server-sent events until the function that it returns is called. A browser gives up on a
 * source that a proxy has refused, so this makes the new attempts itself.
 * @template T
 * @param {string} path
 * @param {(news: T) => void} hear
 * @param {(isConnected: boolean) => void} note
 */
export function listen(path, hear, note) {
  /** @type {EventSource} */
  let source;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let retry;
  const connect = () => {
    source = new EventSource(path);
    source.addEventListener("message", ({ data }) => hear(JSON.parse(data)));
    source.addEventListener("open", () => {
      noteReached();
      note(true);
    });
    source.addEventListener("error", () => {
      source.close();
      retry = setTimeout(connect, RETRY_MS);
      note(false);
    });
  };
  connect();
  return () => {
    clearTimeout(retry);
    source.close();
  };
}
