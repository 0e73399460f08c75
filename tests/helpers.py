"""Builders, mocks and assertions that the tests share."""

import contextlib
import json
import resource
import signal
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import BartForConditionalGeneration

from lmedr import LmedrForConditionalGeneration, RorepoForConditionalGeneration
from lmedr.families import FAMILIES

ROOT = Path(__file__).parents[1]
PERSONA = {"role": "system", "content": "I keep three goats.\nI work nights at a bakery."}


def build_user_message(text):
    return {"role": "user", "content": text}


def build_assistant_message(text, **fields):
    return {"role": "assistant", "content": text, **fields}


CONVERSATIONS = [
    [PERSONA, build_user_message("Hi! What do you do?")],
    [
        {"role": "system", "content": "I live in Oslo."},
        build_user_message("Hello."),
        build_assistant_message("Hi there!"),
        build_user_message("Any pets at home?"),
    ],
    [build_user_message("Where do you live?")],
    [PERSONA],
]


def encode_sample_dialogue(tokenizer, persona=PERSONA, replacements=()):
    """Encode each turn of a fixed dialogue as an example. `replacements` maps an utterance index to another text."""
    texts = [
        "Hi!",
        "Hello there.",
        "Any pets?",
        "I keep three goats.",
        "Do you bake?",
        "Yes, at night.",
        "Bye.",
        "Bye!",
    ]
    texts = [dict(replacements).get(position, text) for position, text in enumerate(texts)]
    messages = [
        (build_assistant_message if position % 2 else build_user_message)(text) for position, text in enumerate(texts)
    ]
    return [
        tokenizer.encode_turn([persona, *messages[:position]], texts[position], ["I love the sea.", "No."])
        for position in range(1, len(texts), 2)
    ]


def assert_tensors_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=1e-4)


def copy_to_stock_bart(model, bart):
    stock = BartForConditionalGeneration.from_pretrained(bart)
    stock.resize_token_embeddings(model.config.vocab_size, mean_resizing=False)
    assert not stock.load_state_dict(model.state_dict(), strict=False).missing_keys
    return stock


def get_variant_settings(family):
    """Return the config overrides of each ablation variant of `family`."""
    return {name: variant.settings for name, variant in FAMILIES[family].variants.items()}


def build_tiny_lmedr(bart, tokenizer, **settings):
    """Build a tiny LMEDR whose memory slots are large enough for a bug in their use to change the output."""
    torch.manual_seed(0)
    return LmedrForConditionalGeneration.from_bart(str(bart), tokenizer, memory_init_std=1.0, **settings)


def build_wide_lmedr(bart, tokenizer, **settings):
    """Build a random LMEDR whose layers are just wide enough for int8."""
    sizes = {"d_model": 256, "encoder_ffn_dim": 256, "decoder_ffn_dim": 256, "init_std": 0.02}
    config = build_tiny_lmedr(bart, tokenizer, **settings).config
    model = LmedrForConditionalGeneration(type(config)(**config.to_dict() | sizes)).eval()
    model.generation_config = model.build_generation_config(max_reply_tokens=4)
    return model


def build_tiny_rorepo(tokenizer, **settings):
    """Build a tiny RoRePo with no zero parameter, so that a bug in the use of any parameter changes the output."""
    torch.manual_seed(0)
    sizes = {"embedding_size": 12, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"latent_size": 5, "max_relative_position": 2}
    model = RorepoForConditionalGeneration.for_tokenizer(tokenizer, **sizes | settings)
    for parameter in model.parameters():
        parameter.data.normal_(std=0.4)
    return model


def patch_generated_replies(monkeypatch, model, tokenizer, replies):
    """Patch `model`, an instance or a class, to generate `replies` for each turn."""
    ids = tokenizer.collate([{"input_ids": ids} for ids in tokenizer.encode_sentences(replies)])["input_ids"]
    monkeypatch.setattr(model, "generate", lambda *_, input_ids, **options: ids.repeat(len(input_ids), 1))
    monkeypatch.setattr(model if isinstance(model, type) else type(model), "can_sample_candidates", False)


@contextlib.contextmanager
def interrupt_at_call(monkeypatch, owner, method, call_number):
    """Raise SIGINT just before call `call_number` (from 1) of `owner.method`. Yield the list of recorded calls."""
    original, calls = getattr(owner, method), []

    def call_with_signal(*args, **kwargs):
        calls.append(args)
        if len(calls) == call_number:
            signal.raise_signal(signal.SIGINT)
        return original(*args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(owner, method, call_with_signal)
        yield calls


@contextlib.contextmanager
def limit_file_size(max_file_bytes):
    """Simulate a full disk by limiting the size of any file to `max_file_bytes`."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def write_dailydialog(path, dialogues):
    path.write_text("".join(" ".join(f"{text} __eou__" for text in dialogue) + "\n" for dialogue in dialogues), "utf-8")
    return path


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def load_saved_weights(directory):
    (path,) = Path(directory).glob("*.safetensors")
    return load_file(path)


def assert_same_weights(actual_directory, expected_directory, tolerance=0.0):
    torch.testing.assert_close(
        load_saved_weights(actual_directory), load_saved_weights(expected_directory), atol=tolerance, rtol=0
    )


def run_python(code, *arguments, **options):
    process = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert process.returncode == 0, process.stderr
    return process.stdout
