// The backend of `lmedr demo`: requests to the server.

import { ConnectionError } from "./errors.js";

const RETRY_CHOICE_COUNT = 8;

export async function loadCharacter() {
  return (await fetch("character")).json();
}

export async function prepareModel() {} // The server has loaded it.

export function readProfile(file) {
  return postRequest("character", file);
}

export async function generateReply(messages, signal) {
  return (await requestChoices("v1/chat/completions", { messages }, signal))[0];
}

export function sampleReplies(messages, temperature, signal) {
  return requestChoices("retry", { messages, temperature, n: RETRY_CHOICE_COUNT }, signal);
}

async function postRequest(path, body, signal) {
  const response = await fetch(path, { method: "POST", body, signal }).catch(() => {
    throw new ConnectionError("no connection to the server");
  });
  if (response.ok) return response.json();
  const result = await response.json().catch(() => null); // At its connection limit, the server sends plain text.
  throw new Error(result?.error?.message ?? `the server responded with status ${response.status}`);
}

async function requestChoices(path, fields, signal) {
  const { choices } = await postRequest(path, JSON.stringify({ ...fields, explain: true }), signal);
  return choices.map(({ message, recalled, truncated = [], finish_reason: finishReason }) => ({
    content: message.content,
    retrievedItems: recalled,
    truncatedParts: truncated,
    isUnfinished: finishReason === "length",
  }));
}
