// Generate a reply to each conversation with unchanged transformers.js, in Node.js or in a browser.

export async function generateReplies(library, { path, conversations, options }) {
  const sessionOptions = { intraOpNumThreads: 1 };
  const tokenizer = await library.AutoTokenizer.from_pretrained(path);
  const model = await library.AutoModelForSeq2SeqLM.from_pretrained(path, { session_options: sessionOptions });
  const results = [];
  for (const messages of conversations) {
    const startTime = performance.now();
    const inputs = tokenizer.apply_chat_template(messages);
    const output = await model.generate({ ...inputs, ...options });
    results.push({
      text: tokenizer.decode(output, { skip_special_tokens: true }).trim(),
      seconds: (performance.now() - startTime) / 1000,
      input_ids: Array.from(inputs.input_ids.data, Number),
      output_ids: Array.from(output.data, Number),
    });
  }
  return results;
}
