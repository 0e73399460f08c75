// Request a reply from the backend, or for Retry one that differs from the previous replies.

import { generateReply, sampleReplies } from "./backend.js";
import { buildMessages, prependPersona } from "./conversation.js";

const MAX_HISTORY_MESSAGES = 1999; // The server accepts 2,000 messages, including the system message.
// Retry samples at each temperature in turn, until a reply differs from the previous ones.
const RETRY_TEMPERATURES = [1, 1.4, 2];

// Request the reply of the last of `exchanges`.
export async function requestReply(exchanges, signal) {
  const { persona, previousReplies = [] } = exchanges.at(-1);
  const messages = prependPersona(persona, buildMessages(exchanges).slice(-MAX_HISTORY_MESSAGES));
  if (!previousReplies.length) return generateReply(messages, signal);
  const previousTexts = new Set(previousReplies.map(normalizeReply));
  let replies;
  for (const temperature of RETRY_TEMPERATURES) {
    replies = await sampleReplies(messages, temperature, signal);
    const newReply = replies.find(({ content }) => !previousTexts.has(normalizeReply(content)));
    if (newReply) return newReply;
  }
  return { ...replies[0], isRepeat: true };
}

// Remove case, punctuation and whitespace, which do not make a reply another one.
function normalizeReply(text) {
  return text.toLowerCase().replace(/[\p{P}\s]/gu, "");
}
