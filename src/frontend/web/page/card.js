// The permission prompt or question that waits for an answer.
//
// The card scrolls with the conversation, at its full height and with its choices last. So on any
// screen, the user must scroll past everything that Yes would allow before reaching it.

import { currentId, focusPrompt, keep, kept, make, part, rendered, rove } from "./basics.js";
import { noteCard } from "./conversation.js";
import { selectTab } from "./panels.js";
import { act } from "./server.js";
import { showList } from "./sessions.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {[string, string][]} choices
 * @property {boolean} multiple
 * @property {string} draft
 * @property {boolean} secret
 *
 * @typedef {object} Card
 * @property {string} key
 * @property {number} ask
 * @property {string} html
 * @property {Question} question
 * @property {boolean} isPermission
 * @property {boolean} takesText
 */

/** A card takes no answer at first, so that a click meant for the one before cannot land on it. */
const ARMING_MS = 400;
const MAX_NUMBERED = 9;

const section = part("card");
const scroller = part("conversation");

/** @type {Card | null} */
let shown = null;
/** @type {HTMLButtonElement[]} */
let choices = [];
let shownAt = 0;
let isInView = false;
/** @type {Set<string>} Which of the card's `start` and `end` have been on the screen. */
const seen = new Set();

const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (target === section) isInView = isIntersecting;
    else if (isIntersecting && target.isConnected) seen.add(target.className);
  }
  part("to-card").hidden = !shown || isInView;
});

export function waitingCard() {
  return shown;
}

/**
 * Returns the card's identity if text at the prompt can answer it, or else an empty string. Unlike
 * the card's key, its identity stays the same when the tab reconnects.
 * @param {{onceArmed?: boolean}} [options]
 */
export function cardForWords({ onceArmed } = {}) {
  if (!shown?.takesText || section.querySelector(".answer")) return "";
  return onceArmed && performance.now() - shownAt < ARMING_MS ? "" : identity(shown);
}

/** @param {Card} card */
function identity({ ask, question, html }) {
  return [ask, question.title, html].join();
}

/** Only a card that has been on the screen to its end is answered. Until then, this shows more of it. */
export function mayAnswer() {
  const frame = scroller.getBoundingClientRect();
  const end = section.querySelector(".end")?.getBoundingClientRect().top ?? 0;
  if (!section.checkVisibility({ visibilityProperty: true }) || !seen.has("start")) goToCard();
  else if (seen.has("end") || end <= frame.bottom) return true;
  else if (isInView) scroller.scrollBy(0, frame.height * 0.85);
  else goToCard();
  return false;
}

function goToCard() {
  showList(false);
  selectTab("conversation");
  section.scrollIntoView();
}

/** @param {{choices?: number[], words?: string, images?: string[]}} given With nothing, the card is declined. */
export function answer(given) {
  return act({ do: "answer", card: shown?.key, ...given });
}

/** @param {number} index */
export function pressChoice(index) {
  choices[index]?.click();
}

/** @param {Card | null} card */
export function showCard(card) {
  const isSame = card && shown && identity(card) === identity(shown);
  shown = card;
  if (isSame) return;
  if (section.contains(document.activeElement)) focusPrompt();
  section.hidden = !card;
  section.replaceChildren();
  // If the last card was in view, scroll on to the next card, or to whatever follows it.
  noteCard(isInView);
  watcher.disconnect();
  seen.clear();
  isInView = false;
  part("to-card").hidden = true;
  choices = card?.question.choices.map(choice) ?? [];
  if (!card) return;

  const [title, end] = [make("h2", "start", make("span", "", card.question.title)), make("div", "end")];
  title.id = "card-title";
  title.firstElementChild?.setAttribute("role", "alert");
  section.append(title, make("div", "detail", rendered(card.html)), end);
  if (choices.length > MAX_NUMBERED) section.append(filter());
  section.append(make("div", "choices", ...choices));
  if (!card.isPermission) section.append(...questionControls(card));
  shownAt = performance.now();
  for (const element of [section, title, end]) watcher.observe(element);
  part("to-card").textContent = `Waiting for you: ${card.question.title}`;
}

/**
 * @param {[string, string]} texts
 * @param {number} index
 */
function choice([label, about], index) {
  const button = make("button", "choice", make("strong", "", label), make("small", "", about));
  if (index < MAX_NUMBERED) button.append(make("kbd", "", `Alt+Shift+${index + 1}`));
  if (shown?.question.multiple) button.ariaPressed = "false";
  const isRefusal = shown?.isPermission ? label.startsWith("No") : label === "Cancel";
  button.disabled = true;
  setTimeout(() => (button.disabled = false), ARMING_MS);
  button.addEventListener("click", () => {
    if (button.ariaPressed) button.ariaPressed = String(button.ariaPressed === "false");
    else if (isRefusal || mayAnswer()) answer({ choices: [index] });
  });
  return button;
}

function filter() {
  const field = make("input", "");
  field.placeholder = field.ariaLabel = "Filter the choices";
  field.addEventListener("input", () => {
    const wanted = field.value.toLowerCase();
    for (const button of choices) button.hidden = !button.textContent?.toLowerCase().includes(wanted);
  });
  return field;
}

/** @param {Card} card */
function questionControls(card) {
  const { multiple, secret, draft } = card.question;
  const field = secret || draft ? answerField(card) : null;
  const cancel = make("button", "", "Cancel");
  cancel.hidden = card.question.choices.some(([label]) => label === "Cancel");
  cancel.addEventListener("click", () => answer({}));
  const confirm = make("button", "primary", "Confirm");
  confirm.hidden = !field && !multiple;
  confirm.addEventListener("click", () => {
    const ticked = choices.flatMap((button, index) => (button.ariaPressed === "true" ? [index] : []));
    if (field) answer({ words: field.value });
    else if (ticked.length) answer({ choices: ticked });
  });
  return [field ?? "", make("div", "actions", cancel, confirm)];
}

/**
 * A secret, or a text to edit, stays apart from the draft at the prompt.
 * @param {Card} card
 */
function answerField({ question }) {
  if (question.secret) {
    const field = make("input", "answer");
    Object.assign(field, { type: "password", autocomplete: "off", ariaLabel: question.title });
    field.addEventListener("keydown", (event) => event.key === "Enter" && answer({ words: field.value }));
    return field;
  }
  const [field, key] = [make("textarea", "answer"), `answer ${currentId()} ${question.draft}`];
  Object.assign(field, { rows: 8, value: kept(key) || question.draft, ariaLabel: question.title });
  field.addEventListener("input", () => keep(key, field.value));
  return field;
}

part("to-card").addEventListener("click", goToCard);
section.addEventListener("keydown", (event) => {
  if (!(event.target instanceof HTMLButtonElement)) return;
  const visible = choices.filter((button) => !button.hidden);
  rove(event, visible);
});
