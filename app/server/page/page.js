// Connect the page's controls to its state and to its backend. `../page_files.py` selects the file behind `backend.js`.

import { loadCharacter, prepareModel, readProfile } from "./backend.js";
import { convertProfile, createInitialExchanges, isPending, normalizePersona } from "./conversation.js";
import { parseConversation, serializeConversation } from "./conversation_file.js";
import { ConnectionError } from "./errors.js";
import { buildNotes, renderExchanges, renderProgress } from "./rendering.js";
import { requestReply } from "./replies.js";
import { applyEdit, commitEdit, redoEdit, state, storeState, undoEdit } from "./state.js";

const MAX_MESSAGE_LENGTH = 4000;
const RECONNECT_DELAY_MILLISECONDS = 1000;
const RECONNECT_NOTICE = "No connection to the server. Trying again.";

const getElement = (id) => document.getElementById(id);
const personaInput = getElement("persona");
const messageInput = getElement("message");

const { profile, defaultPersona, maxUploadBytes } = await loadCharacter();
let activeRequest = null; // The `exchange` and the abort `controller` of the in-flight request.

function hashValue(value) {
  return [...JSON.stringify(value)].reduce((hash, char) => (Math.imul(hash, 31) + char.codePointAt(0)) | 0, 0);
}

function showNotice(text, { isError = true } = {}) {
  getElement("notice").textContent = text;
  getElement("notice").classList.toggle("error", isError);
}

function saveState() {
  if (storeState()) return;
  showNotice("The conversation exceeds the browser's storage quota and will be lost on reload. Save it.");
}

function getLastExchange() {
  const exchange = state.exchanges.at(-1);
  return exchange?.isGreeting ? undefined : exchange;
}

// Render and store the state, and request any pending reply.
function updatePage() {
  if (personaInput.value !== state.persona) personaInput.value = state.persona;
  if (messageInput.value !== state.draft) messageInput.value = state.draft;
  getElement("retry").ariaDisabled = String(!getLastExchange());
  getElement("undo").ariaDisabled = String(!state.undoStack.length);
  getElement("redo").ariaDisabled = String(!state.redoStack.length);
  saveState();
  renderExchanges(getElement("conversation"), state.exchanges);
  requestNextReply();
}

// Update the page after an edit, and abort the in-flight request if the edit removed its exchange.
function finishEdit(notice = "") {
  if (activeRequest && !state.exchanges.includes(activeRequest.exchange)) {
    activeRequest.controller.abort();
    activeRequest = null;
  }
  getElement("latest").textContent = "";
  showNotice(notice, { isError: false });
  updatePage();
}

// Request the reply of each pending exchange, in order.
async function requestNextReply() {
  const index = state.exchanges.findIndex(isPending);
  if (activeRequest || index < 0) return;
  const exchange = state.exchanges[index];
  const controller = new AbortController();
  activeRequest = { exchange, controller };
  const { reply, error } = await requestReply(state.exchanges.slice(0, index + 1), controller.signal).then(
    (reply) => ({ reply }),
    (error) => ({ error }),
  );
  if (controller.signal.aborted) return;
  activeRequest = null;
  if (error instanceof ConnectionError) {
    showNotice(RECONNECT_NOTICE);
    setTimeout(requestNextReply, RECONNECT_DELAY_MILLISECONDS);
    return;
  }
  if (getElement("notice").textContent === RECONNECT_NOTICE) showNotice("");
  state.exchanges[index] = { ...exchange, reply, error: error?.message };
  getElement("latest").textContent = [reply?.content, ...buildNotes(state.exchanges[index])].join(" ").trim();
  updatePage();
}

// Put a pending exchange at `index`. The backend replaces an empty persona with its default, so the page does too.
function submitExchange(index, query, previousReplies) {
  const usesDefault = defaultPersona && !state.persona.trim();
  if (usesDefault) state.persona = defaultPersona;
  const exchange = { persona: normalizePersona(state.persona), query, previousReplies };
  commitEdit({ index, exchanges: [exchange], query: index === state.exchanges.length ? query : null });
  finishEdit(usesDefault ? "The persona was empty, so the character's default persona is used." : "");
}

// Return the message whose sending was undone last.
function getUndoneQuery() {
  return state.redoStack.at(-1)?.query ?? "";
}

async function readFile(file) {
  if (file.size > maxUploadBytes) throw new Error(`it exceeds ${maxUploadBytes.toLocaleString("en")} bytes`);
  return parseConversation(await file.text()) ?? convertProfile(await readProfile(file));
}

// Start with the backend's profile, unless the stored state already did. Undo restores the state of another profile.
function initializeState() {
  const profileHash = hashValue(profile);
  if (state.profileHash === null) applyEdit(convertProfile(profile));
  else if (state.profileHash !== profileHash) commitEdit(convertProfile(profile));
  state.profileHash = profileHash;
}

getElement("composer").onsubmit = (event) => {
  event.preventDefault();
  const text = messageInput.value.trim();
  if (text.length > MAX_MESSAGE_LENGTH) {
    showNotice(`A message may have at most ${MAX_MESSAGE_LENGTH} characters, and this one has ${text.length}.`);
  } else if (text) {
    state.draft = "";
    submitExchange(state.exchanges.length, text);
  }
};

messageInput.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  getElement("composer").requestSubmit();
};

messageInput.oninput = () => {
  state.draft = messageInput.value;
  saveState();
};

personaInput.oninput = () => {
  state.persona = personaInput.value;
  saveState();
};

getElement("listen").onclick = () => submitExchange(state.exchanges.length, null);

getElement("retry").onclick = () => {
  if (!getLastExchange()) return;
  const { query, reply, previousReplies = [] } = getLastExchange();
  submitExchange(state.exchanges.length - 1, query, reply ? [...previousReplies, reply.content] : previousReplies);
};

// An undone message returns to the input, before any text that was typed there.
getElement("undo").onclick = () => {
  if (!state.undoStack.length) return;
  const typedText = state.draft === getUndoneQuery() ? "" : state.draft;
  undoEdit();
  state.draft = [getUndoneQuery(), typedText].filter(Boolean).join("\n");
  finishEdit();
};

getElement("redo").onclick = () => {
  if (!state.redoStack.length) return;
  const hasTypedText = state.draft !== getUndoneQuery();
  redoEdit();
  if (!hasTypedText) state.draft = getUndoneQuery();
  finishEdit();
};

getElement("restart").onclick = () => {
  const exchanges = createInitialExchanges(state.persona, state.greeting);
  if (JSON.stringify(exchanges) === JSON.stringify(state.exchanges)) return;
  commitEdit({ exchanges });
  finishEdit("Undo restores the previous conversation.");
};

getElement("save").onclick = () => {
  const text = serializeConversation(state.exchanges, state.persona);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/jsonl" }));
  link.download = "conversation.jsonl";
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
};

getElement("load").onclick = () => getElement("file").click();

getElement("file").onchange = async ({ target }) => {
  const [file] = target.files;
  if (!file) return;
  try {
    commitEdit(await readFile(file));
    finishEdit(`Loaded ${file.name}. Undo restores the previous persona and conversation.`);
  } catch (error) {
    showNotice(`${file.name} was not loaded: ${error.message}.`);
  }
  target.value = "";
};

initializeState();
personaInput.placeholder = defaultPersona;
personaInput.disabled = messageInput.disabled = false;
messageInput.focus({ preventScroll: true });
updatePage();
prepareModel((progress) => renderProgress(getElement("download"), progress))
  .catch((error) => showNotice(`The model was not loaded: ${error.message}. Reload the page to try again.`))
  .finally(() => (getElement("download").hidden = true));
