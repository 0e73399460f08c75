"""Standard transformers and PEFT usage either works, or raises an error that names the supported call."""

import pytest
import torch
from helpers import CONVERSATIONS, assert_tensors_close, build_tiny_lmedr, build_tiny_rorepo, encode_sample_dialogue
from peft import LoraConfig, get_peft_model
from transformers import DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments

from lmedr import LmedrForConditionalGeneration, PersonaChatPipeline


def test_seq2seq_collator_gives_same_losses(model, tokenizer):
    turns = [*encode_sample_dialogue(tokenizer), tokenizer.encode_turn(CONVERSATIONS[0], "I bake.")]
    batch = DataCollatorForSeq2Seq(tokenizer, model, pad_to_multiple_of=8)(turns)
    assert_tensors_close(model(**batch).losses, model(**tokenizer.collate(turns)).losses)


def test_label_smoothing_is_rejected(model, tokenizer, tmp_path):
    args = Seq2SeqTrainingArguments(tmp_path, max_steps=1, label_smoothing_factor=0.1, use_cpu=True, save_strategy="no")
    with pytest.raises(ValueError, match="label_smoothing_factor"):
        Seq2SeqTrainer(model, args, tokenizer.collate, encode_sample_dialogue(tokenizer)).train()


@pytest.mark.parametrize("family", ["lmedr", "rorepo"])
def test_raw_tokenizer_output_is_rejected(model, tokenizer, rorepo_tokenizer, family):
    if family == "rorepo":
        model, tokenizer = build_tiny_rorepo(rorepo_tokenizer), rorepo_tokenizer
    with pytest.raises(ValueError, match="apply_chat_template"):
        model.generate(**tokenizer("Hi", return_tensors="pt"))
    labels = tokenizer(text_target="Hi", return_tensors="pt")["input_ids"]
    with pytest.raises(ValueError, match="encode_turn"):
        model(**tokenizer.apply_chat_template(CONVERSATIONS[0], return_tensors="pt"), labels=labels)


def test_decode_skips_ignore_index(tokenizer):
    (ids,) = tokenizer.encode_sentences(["I row."])
    assert tokenizer.decode_replies(torch.tensor([[*ids, -100]]).numpy()) == ["I row."]


@pytest.mark.parametrize("tied_bow_head", [False, True])
def test_resize_token_embeddings_round_trip(bart_directory, tokenizer, tmp_path, tied_bow_head):
    model = build_tiny_lmedr(bart_directory, tokenizer, bow_through_embedding=tied_bow_head)
    batch, vocab_size = tokenizer.collate(encode_sample_dialogue(tokenizer)), len(tokenizer)
    before = model(**batch).logits
    model.resize_token_embeddings(vocab_size + 2, mean_resizing=False)
    model.save_pretrained(tmp_path)
    resized = LmedrForConditionalGeneration.from_pretrained(tmp_path)
    assert_tensors_close(resized(**batch).logits[..., :vocab_size], before)
    batch["labels"][0, 0] = vocab_size + 1
    assert resized(**batch).loss.isfinite()


@pytest.mark.filterwarnings("ignore:.*deprecated")
@torch.no_grad()
def test_dynamic_int8_fails_on_outliers(model, tokenizer):
    """Show why torch's dynamic int8 is unsupported. `tests/runtime/test_int8.py` covers the supported int8 layers.

    A random model quantizes well. Pretrained BART has a few very large activations, which set the quantization step.
    """
    batch = tokenizer.collate(encode_sample_dialogue(tokenizer))

    def measure_logit_error():
        quantized = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})
        expected = model(**batch).logits
        return (quantized(**batch).logits - expected).norm() / expected.norm()

    assert measure_logit_error() < 0.15
    for layer in (*model.model.encoder.layers, *model.model.decoder.layers):
        layer.fc1.bias[0] = 1000  # An outlier feature that has no effect on the fp32 output.
        layer.fc2.weight[:, 0] = 0
    assert measure_logit_error() > 0.5


def test_peft_trains_with_target_modules(model, tokenizer):
    with pytest.raises(ValueError, match="target_modules"):
        get_peft_model(model, LoraConfig(task_type="SEQ_2_SEQ_LM"))
    peft_model = get_peft_model(model, LoraConfig(task_type="SEQ_2_SEQ_LM", target_modules=model.lora_targets))
    peft_model(**tokenizer.collate(encode_sample_dialogue(tokenizer))).loss.backward()
    assert all(parameter.grad.any() for name, parameter in peft_model.named_parameters() if "lora_B" in name)


def test_pipeline_consumes_generator_lazily(model, tokenizer):
    conversations = iter(CONVERSATIONS)
    results = PersonaChatPipeline(model, tokenizer, device="cpu")(conversations, batch_size=1, max_new_tokens=2)
    assert next(results)[0]["generated_text"][:-1] == CONVERSATIONS[0] and next(conversations) == CONVERSATIONS[1]


def test_long_message_warns_or_raises(tokenizer):
    with pytest.warns(UserWarning, match="truncated to the model's 192 tokens"):
        tokenizer.apply_chat_template([{"role": "user", "content": "cats " * 300}])
    with pytest.raises(ValueError, match="at most 100,000 characters"):
        tokenizer.apply_chat_template([{"role": "user", "content": "cats " * 30_000}])
