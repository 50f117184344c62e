// The system's notification that a session needs an answer.

import { currentId, part, showProblem } from "./basics.js";

/** @typedef {import("./board.js").Active} Active */

const toggle = part("notify");

/** @type {Map<string, Promise<Notification | undefined>>} The open notifications, by their ask. */
const shown = new Map();

function isOn() {
  return "Notification" in window && Notification.permission === "granted" && !localStorage.getItem("muted");
}

/** @param {Active} session */
function askOf({ id, askId, detail }) {
  return [id, askId, detail].join();
}

/**
 * @param {Active[]} asking
 * @param {Active[]} known Those that were asking before.
 */
export function notify(asking, known) {
  const [now, before] = [new Set(asking.map(askOf)), new Set(known.map(askOf))];
  for (const [ask, notification] of shown) {
    if (now.has(ask)) continue;
    shown.delete(ask);
    notification.then((it) => it?.close());
  }
  for (const session of asking) {
    const isInView = session.id === currentId() && document.hasFocus();
    if (isOn() && !isInView && !before.has(askOf(session))) shown.set(askOf(session), show(session));
  }
}

/** @param {Active} session */
async function show({ id, name, project, detail }) {
  const title = `${name} in ${project} needs an answer`;
  const options = { body: detail, tag: id ?? name };
  try {
    const notification = new Notification(title, options);
    notification.addEventListener("click", () => {
      location.hash = options.tag;
      focus();
    });
    return notification;
  } catch {
    // On Android, only a service worker may show one.
    await navigator.serviceWorker.register("worker.js");
    const worker = await navigator.serviceWorker.ready;
    await worker.showNotification(title, options);
    return (await worker.getNotifications(options))[0];
  }
}

function showToggle() {
  toggle.hidden = !("Notification" in window);
  toggle.ariaPressed = String(isOn());
}

toggle.addEventListener("click", async () => {
  const wasOn = isOn();
  localStorage.setItem("muted", wasOn ? "yes" : "");
  if (!wasOn && (await Notification.requestPermission()) === "denied") {
    showProblem("The browser blocks notifications from this page. Allow them in its site settings.");
  }
  showToggle();
});
addEventListener("storage", showToggle);
showToggle();
