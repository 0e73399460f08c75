// A conversation is a list of exchanges, each { persona, query, reply, error, previousReplies, isGreeting }.
// `persona` is the text in effect when the exchange was created. `query` is null if the character speaks without one.
// An exchange is pending until it has a `reply` or an `error`. `previousReplies` are the texts that Retry replaced.

export function splitFacts(persona) {
  return persona.split("\n").map((line) => line.trim()).filter(Boolean);
}

export function normalizePersona(persona) {
  return splitFacts(persona).join("\n");
}

export function isPending({ reply, error }) {
  return !reply && !error;
}

// Return the greeting as an exchange if `persona` still has every fact of the greeting's own persona.
export function createInitialExchanges(persona, greeting) {
  const facts = new Set(splitFacts(persona));
  if (!greeting || !splitFacts(greeting.persona).every((fact) => facts.has(fact))) return [];
  return [{ persona: normalizePersona(persona), query: null, reply: { content: greeting.content }, isGreeting: true }];
}

// Convert a response of `/character` to a new conversation.
export function convertProfile({ persona, greeting: content }) {
  const greeting = content ? { content, persona } : null;
  return { fields: { persona, greeting }, exchanges: createInitialExchanges(persona, greeting) };
}

export function buildMessages(exchanges) {
  return exchanges.flatMap(({ query, reply }) => [
    ...(query === null ? [] : [{ role: "user", content: query }]),
    ...(reply ? [{ role: "assistant", content: reply.content }] : []),
  ]);
}

export function prependPersona(persona, messages) {
  return [{ role: "system", content: persona }, ...messages];
}
