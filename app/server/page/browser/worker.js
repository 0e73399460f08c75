// Run the exported model with transformers.js. The model's files are in the directory of this script.

const DIRECTORY_URL = new URL(".", import.meta.url);
const CACHE_PREFIX = `lmedr ${DIRECTORY_URL.pathname} `;
const MODEL_NAME = "lmedr"; // It is not part of any URL.

// A message may be pending in the page's stored state, so a reply can be requested before `loadModel` is called.
const loading = Promise.withResolvers();
let previousReply = Promise.resolve();

async function loadModel(settings, port) {
  loading.resolve(downloadModel(settings, (progress) => port.postMessage({ progress })));
  await loading.promise;
}

async function downloadModel({ libraryUrl, modelDigest, graphBytes }, onProgress) {
  const { AutoModelForSeq2SeqLM, AutoTokenizer, env } = await import(libraryUrl);
  // As a local model, each file would be requested twice in full: first only to read its size.
  Object.assign(env, { remoteHost: DIRECTORY_URL.href, remotePathTemplate: "." });
  env.cacheKey = CACHE_PREFIX + modelDigest; // Another export at the same URL needs another cache.
  if (env.useBrowserCache) await deleteOutdatedCaches(env.cacheKey);
  const bytesByFile = new Map();
  const reportProgress = ({ status, file, loaded }) => {
    if (status !== "progress" || !file.endsWith(".onnx")) return;
    bytesByFile.set(file, loaded);
    onProgress({ loadedBytes: [...bytesByFile.values()].reduce((sum, bytes) => sum + bytes), totalBytes: graphBytes });
  };
  const [tokenizer, model] = await Promise.all([
    AutoTokenizer.from_pretrained(MODEL_NAME),
    AutoModelForSeq2SeqLM.from_pretrained(MODEL_NAME, { progress_callback: reportProgress }),
  ]);
  return { tokenizer, model };
}

async function deleteOutdatedCaches(currentName) {
  const names = await caches.keys().catch(() => []); // A frame whose storage is blocked has no access to caches.
  const outdatedNames = names.filter((name) => name.startsWith(CACHE_PREFIX) && name !== currentName);
  await Promise.all(outdatedNames.map((name) => caches.delete(name)));
}

// Generate one reply at a time, and skip a request that is aborted while it waits.
function generateReply(parameters, port) {
  let isAborted = false;
  port.onmessage = () => (isAborted = true);
  const reply = previousReply.then(async () => {
    const { tokenizer, model } = await loading.promise;
    await new Promise((resolve) => setTimeout(resolve)); // Inference blocks this thread, so receive any abortion first.
    if (isAborted) throw new Error("the request was aborted");
    return runModel(tokenizer, model, parameters);
  });
  previousReply = reply.catch(() => {});
  return reply;
}

async function runModel(tokenizer, model, { messages, options }) {
  const inputs = tokenizer.apply_chat_template(messages);
  const [tokenIds] = (await model.generate({ ...inputs, ...options })).tolist();
  return {
    content: tokenizer.decode(tokenIds, { skip_special_tokens: true }).trim(),
    truncatedParts: inputs.input_ids.size > tokenizer.model_max_length ? ["input"] : [],
    isUnfinished: Number(tokenIds.at(-1)) !== tokenizer.eos_token_id,
  };
}

onmessage = ({ data: { name, parameters }, ports: [port] }) => {
  ({ loadModel, generateReply })[name](parameters, port).then(
    (result) => port.postMessage({ result }),
    (error) => port.postMessage({ error: error.message ?? String(error) }),
  );
};
