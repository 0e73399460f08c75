// Render exchanges. Text enters the DOM only as text nodes, so it is never parsed as HTML.

const SOURCE_TITLES = {
  persona: "From the persona",
  assistant: "From the character's earlier replies",
  user: "From your earlier messages",
};
const TRUNCATION_NOTES = {
  message: "The latest message is too long, so the model read only part of it.",
  history: "The conversation is too long, so the model did not read the earlier messages in full.",
  persona: "The persona is too long, so the model read only part of it.",
  input: "The persona and the conversation are too long, so the model read only part of them.",
};

const rowElements = new WeakMap(); // The <li> of each exchange.

// Update only the rows of `list` that changed, to preserve the focus and any expanded reply.
export function renderExchanges(list, exchanges) {
  const expectedRows = exchanges.map((exchange, index) => {
    if (!rowElements.has(exchange)) rowElements.set(exchange, createRowElement(exchange, exchanges[index - 1]));
    return rowElements.get(exchange);
  });
  const expectedRowSet = new Set(expectedRows);
  for (const row of [...list.children]) if (!expectedRowSet.has(row)) row.remove();
  let currentRow = list.firstElementChild;
  for (const row of expectedRows) {
    if (row === currentRow) currentRow = row.nextElementSibling;
    else list.insertBefore(row, currentRow);
  }
  list.scrollTop = list.scrollHeight;
}

// Return the lines that are shown below an exchange: its error, or the caveats of its reply.
export function buildNotes({ reply, error }) {
  return [
    error && `Failed: ${error}.`,
    ...(reply?.truncatedParts ?? []).map((part) => TRUNCATION_NOTES[part]),
    reply?.isUnfinished && "The reply stops at the model's length limit.",
    reply?.isRepeat && "Retry found no new reply.",
  ].filter(Boolean);
}

// Show the download of the model in `label`. Without `totalBytes`, its progress bar is indeterminate.
export function renderProgress(label, { loadedBytes, totalBytes }) {
  const formatMegabytes = (bytes) => Math.round(bytes / 1e6);
  const amount = totalBytes ? `: ${formatMegabytes(loadedBytes)} of ${formatMegabytes(totalBytes)} MB` : "";
  label.querySelector("span").textContent = `Loading the model${amount}. It runs in this browser, and sends no text.`;
  if (totalBytes) label.querySelector("progress").value = loadedBytes / totalBytes;
  label.hidden = false;
}

function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children); // A string becomes a text node.
  return element;
}

function createRowElement(exchange, previousExchange) {
  const { persona, query, reply, error } = exchange;
  const row = createElement("li", "");
  if (previousExchange && previousExchange.persona !== persona) {
    row.append(createElement("p", "divider", "The persona changed here."));
  }
  if (query !== null) row.append(createElement("p", "query", query));
  if (reply) row.append(createReplyElement(reply, persona));
  else if (!error) row.append(createElement("p", "waiting", "…"));
  row.append(...buildNotes(exchange).map((note) => createElement("p", error ? "failure" : "note", note)));
  return row;
}

function createReplyElement(reply, persona) {
  if (!reply.retrievedItems) return createElement("p", "reply", reply.content);
  const summary = createElement("summary", "", reply.content);
  summary.title = "Show what the model was given";
  const details = createElement("details", "reply", summary, createInputPanel(reply, persona));
  details.ontoggle = () => {
    if (!details.open) return;
    details.scrollIntoView({ block: "nearest" });
    summary.scrollIntoView({ block: "nearest" }); // A panel that is taller than the list is shown from its start.
  };
  return details;
}

// Describe the model's input. Which of it a reply used, and whether the reply agrees with it, is not known.
function createInputPanel({ retrievedItems, truncatedParts }, persona) {
  const itemsBySource = Object.groupBy(retrievedItems, ({ source }) => source);
  const hasWholePersona = coversPersona(itemsBySource.persona ?? [], persona);
  const isPersonaTruncated = truncatedParts.includes("persona");
  if (hasWholePersona) delete itemsBySource.persona;
  const sources = Object.keys(SOURCE_TITLES).filter((source) => source in itemsBySource);
  const inputs = [
    "the latest messages",
    hasWholePersona && persona && (isPersonaTruncated ? "the start of the persona" : "the whole persona"),
    sources.length && (truncatedParts.length ? "as much of these lines as fit" : "these lines"),
  ].filter(Boolean);
  const description = `The model was given ${new Intl.ListFormat("en-GB").format(inputs)}.`;
  const panel = createElement("div", "panel", createElement("p", "", description));
  for (const source of sources) {
    const items = itemsBySource[source].map(({ text }) => createElement("li", "", text));
    panel.append(createElement("h2", "", SOURCE_TITLES[source]), createElement("ul", "", ...items));
  }
  return panel;
}

// Return whether `items` contain all the text of `persona`. Retrieval splits paragraphs and reorders their sentences.
function coversPersona(items, persona) {
  const removeWhitespace = (text) => text.replace(/\s/g, "");
  const texts = items.map(({ text }) => removeWhitespace(text)).sort((first, second) => second.length - first.length);
  return !texts.reduce((remainder, text) => remainder.replace(text, ""), removeWhitespace(persona));
}
