// The prompt: its text and images, and Send, Steer, Answer, Queue and Stop.

import { button, find, focusPrompt, isTouch, make, part, showProblem } from "./basics.js";
import { answer, cardForWords, mayAnswer, waitingCard } from "./card.js";
import { goToEnd } from "./conversation.js";
import { draftEvents, draftOf } from "./draft.js";
import { selectTab } from "./panels.js";
import { act, TOO_LARGE } from "./server.js";
import { closeSuggestions, pressInList, suggest } from "./suggestions.js";

/** What fits the server's limit, in base64 and with room for text. */
const MAX_IMAGE_CHARACTERS = 15 << 20;
/** Matches `!shell` and `/command`, but not a path such as `/etc/hosts`. */
const COMMAND = /^(!|\/[^\s/*]*(\s|$))/;

const prompt = find("prompt", HTMLTextAreaElement);
const picker = find("picker", HTMLInputElement);
const mode = find("mode", HTMLSelectElement);

/** @type {import("./basics.js").Session | undefined} */
let session;
/** @type {string[]} */
let shownImages = [];
let isSending = false;
/** The card that waited when the text was begun. Any other text was not meant as an answer. */
let begunAt = "";

/** @param {import("./basics.js").Session} current */
export function showControls(current) {
  if (current.id !== session?.id) begunAt = "";
  session = current;
  part("queue").hidden = part("stop").hidden = !session.busy;
  part("bypass").hidden = !session.mayBypass;
  mode.hidden = !session.mode;
  mode.value = session.mode ?? "";
  const doing = session.busy ? `${session.activity ?? "Working"}…` : "";
  part("activity").textContent = waitingCard() ? "Waiting for you" : doing;
  if (cardForWords()) prompt.placeholder = "Answer in your own words";
  else if (session.busy) prompt.placeholder = "Steer this turn, or queue a later one";
  else if (session.open) prompt.placeholder = "Message, /command, @file or !shell";
  else prompt.placeholder = "Write to resume this session";
  showDraft();
}

function isAnswer() {
  return prompt.value.trim() !== "" && begunAt !== "" && begunAt === cardForWords();
}

function showDraft() {
  const { text, images } = draftOf().parts;
  if (prompt.value !== text) {
    [prompt.value, begunAt] = [text, ""];
    closeSuggestions();
  }
  prompt.style.height = "auto";
  if (text && prompt.scrollHeight) prompt.style.height = `${prompt.scrollHeight}px`;
  const sending = session?.busy ? "Steer" : "Send";
  const answers = text ? isAnswer() && !COMMAND.test(text) : cardForWords() && !images.length;
  part("send").textContent = answers ? "Answer" : sending;
  if (images === shownImages) return;
  shownImages = images;
  const thumbnails = images.map((src, index) => {
    const thumbnail = button("", () => draftOf().change({ images: images.toSpliced(index, 1) }));
    thumbnail.append(Object.assign(make("img", ""), { src, alt: `Remove image ${index + 1}` }));
    return thumbnail;
  });
  part("images").replaceChildren(...thumbnails);
}

/** @param {"send" | "queue"} how */
async function submit(how) {
  const draft = draftOf();
  const { text, images: sent } = draft.parts;
  if (isSending || !(text.trim() || sent.length)) return;
  const isCommand = COMMAND.test(text);
  const answers = how === "send" && isAnswer();
  if (answers && !isCommand && !mayAnswer()) return;
  if (how === "send" && begunAt && !answers && !isCommand && text.trim()) {
    begunAt = "";
    showProblem("You typed this at another ask, which no longer waits. Send it again to make it a message.");
    return;
  }
  isSending = true;
  closeSuggestions();
  const images = sent.map((address) => address.slice(address.indexOf(",") + 1));
  const worked = await (answers ? answer({ words: text, images }) : act({ do: how, text, images }));
  isSending = false;
  if (!worked) return;
  // Meanwhile the user may have typed on, or input may have come back in front of the text.
  const { text: now, images: attached } = draft.parts;
  const at = now.lastIndexOf(text);
  const rest = at < 0 ? now : now.slice(0, at).trimEnd() + now.slice(at + text.length);
  draft.change({ text: rest, images: attached.filter((image) => !sent.includes(image)) });
  selectTab("conversation");
  goToEnd();
}

/** @param {FileList | null | undefined} files */
function attach(files) {
  const draft = draftOf();
  const pictures = [...(files ?? [])].filter((file) => file.type.startsWith("image/"));
  for (const picture of pictures) {
    const reader = new FileReader();
    reader.addEventListener("load", () => {
      const images = [...draft.parts.images, String(reader.result)];
      if (images.join("").length > MAX_IMAGE_CHARACTERS) showProblem(TOO_LARGE);
      else draft.change({ images });
    });
    reader.readAsDataURL(picture);
  }
  return pictures.length > 0;
}

draftEvents.addEventListener("change", showDraft);
prompt.addEventListener("beforeinput", () => {
  const replacesAll = prompt.selectionEnd - prompt.selectionStart === prompt.value.length;
  if (replacesAll) begunAt = cardForWords({ onceArmed: true });
});
prompt.addEventListener("input", () => {
  draftOf().change({ text: prompt.value });
  suggest();
});
prompt.addEventListener("paste", (event) => attach(event.clipboardData?.files));
prompt.addEventListener("keydown", (event) => {
  if (event.isComposing || event.shiftKey) return;
  if (pressInList(event.key)) {
    event.preventDefault();
  } else if (event.key === "Enter" && (!isTouch || event.altKey || event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    submit(event.altKey ? "queue" : "send");
  }
});
// A file that is dropped beside the prompt would otherwise take the page's place.
part("session").addEventListener("dragover", (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
part("session").addEventListener("drop", (event) => attach(event.dataTransfer?.files) && event.preventDefault());
part("attach").addEventListener("click", () => picker.click());
picker.addEventListener("change", () => {
  attach(picker.files);
  picker.value = "";
});
part("send").addEventListener("click", () => submit("send"));
part("queue").addEventListener("click", () => submit("queue"));
part("stop").addEventListener("click", () => act({ do: "stop" }));
part("mode").addEventListener("change", async () => {
  if (!(await act({ do: "mode", mode: mode.value }))) mode.value = session?.mode ?? "";
});
for (const id of ["send", "queue", "stop"]) part(id).addEventListener("click", focusPrompt);
