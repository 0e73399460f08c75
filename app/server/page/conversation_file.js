// Write and read a conversation in the native JSON Lines format, with one dialogue per run of the same persona.
// The dialogues of one conversation have the ids `UUID/1`, `UUID/2` and so on.

import { buildMessages, normalizePersona, prependPersona } from "./conversation.js";

const ROLES = ["system", "user", "assistant"];
const PART_ID_PATTERN = /^([0-9a-f-]{36})\/\d+$/;

// Serialize `exchanges`. If `currentPersona` has no exchange yet, it is the last dialogue, which training skips.
export function serializeConversation(exchanges, currentPersona) {
  const parts = [];
  for (const exchange of [...exchanges, { persona: normalizePersona(currentPersona), query: null }]) {
    if (parts.at(-1)?.[0].persona !== exchange.persona) parts.push([]);
    parts.at(-1).push(exchange);
  }
  const conversationId = crypto.randomUUID();
  const dialogues = parts.map((part, index) => ({
    id: `${conversationId}/${index + 1}`,
    messages: prependPersona(part[0].persona, buildMessages(part)),
  }));
  return dialogues.map((dialogue) => `${JSON.stringify(dialogue)}\n`).join("");
}

// Return the conversation in `text`, or null if `text` is in another format.
export function parseConversation(text) {
  const dialogues = parseDialogues(text);
  if (!dialogues) return null;
  const conversationIds = new Set(dialogues.map(({ id }, index) => PART_ID_PATTERN.exec(id)?.[1] ?? index));
  if (conversationIds.size > 1) throw new Error(`it has ${conversationIds.size} conversations; load a file with one`);
  const fields = { persona: getPersona(dialogues.at(-1)), greeting: null };
  return { fields, exchanges: dialogues.flatMap(groupExchanges) };
}

function parseDialogues(text) {
  const isMessage = (message) => ROLES.includes(message?.role) && typeof message.content === "string";
  const isDialogue = (value) => Array.isArray(value?.messages) && value.messages.every(isMessage);
  try {
    const values = text.trim().split(/\n\s*/).map((line) => JSON.parse(line));
    return values.every(isDialogue) ? values : null;
  } catch {
    return null;
  }
}

function getPersona({ messages }) {
  return normalizePersona(messages.filter(({ role }) => role === "system").map(({ content }) => content).join("\n"));
}

function groupExchanges(dialogue) {
  const persona = getPersona(dialogue);
  const exchanges = [];
  for (const { role, content } of dialogue.messages) {
    if (role === "user") {
      exchanges.push({ persona, query: content, error: "the file has no reply to this message" });
    } else if (role === "assistant") {
      const query = exchanges.at(-1)?.error ? exchanges.pop().query : null;
      exchanges.push({ persona, query, reply: { content } });
    }
  }
  return exchanges;
}
