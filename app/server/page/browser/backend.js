// The backend of the ONNX export: the model runs in `worker.js`, so that the page stays responsive.

import { normalizePersona } from "./conversation.js";

const MAX_UPLOAD_BYTES = 2_000_000;

const { profile, defaultPersona, ...modelSettings } = await (await fetch("page.json")).json();
const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
const workerFailure = new Promise((_, reject) => {
  worker.onerror = ({ message }) => reject(new Error(message ?? "worker.js did not start"));
});

export async function loadCharacter() {
  return { profile, defaultPersona, maxUploadBytes: MAX_UPLOAD_BYTES };
}

// Download the model. The worker queues later calls until it is loaded.
export function prepareModel(onProgress) {
  onProgress({});
  return callWorker("loadModel", modelSettings, { onProgress });
}

// Read a plain-text persona. The readers of character cards are in Python.
export async function readProfile(file) {
  const text = await file.text();
  if (/\.(json|jsonl|ya?ml|png|charx)$/i.test(file.name) || /[\0\uFFFD]/.test(text)) {
    throw new Error("this page reads only a UTF-8 text file with one fact per line, or a conversation that it saved");
  }
  if (!text.trim()) throw new Error("it is empty");
  return { persona: normalizePersona(text), greeting: null };
}

export function generateReply(messages, signal) {
  return callWorker("generateReply", { messages }, { signal });
}

export async function sampleReplies(messages, temperature, signal) {
  const options = { do_sample: true, temperature };
  return [await callWorker("generateReply", { messages, options }, { signal })];
}

// Call the worker's function `name`. Each call has its own channel, for its progress, its abortion and its result.
function callWorker(name, parameters, { onProgress, signal }) {
  signal?.throwIfAborted();
  const { port1: port, port2: workerPort } = new MessageChannel();
  signal?.addEventListener("abort", () => port.postMessage("abort"));
  const outcome = new Promise((resolve, reject) => {
    port.onmessage = ({ data: { progress, result, error } }) => {
      if (progress) return onProgress(progress);
      port.close();
      return error === undefined ? resolve(result) : reject(new Error(error));
    };
  });
  worker.postMessage({ name, parameters }, [workerPort]);
  return Promise.race([outcome, workerFailure]);
}
