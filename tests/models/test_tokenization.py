import random

import pytest
from helpers import CONVERSATIONS, PERSONA, build_assistant_message, build_user_message

from lmedr import LmedrTokenizer, TextStyle

PERSONA_PREFIX = "<latent><persona> I keep three goats.</s> I work nights at a bakery.</s>"


def decode_input(tokenizer, messages, **options):
    return tokenizer.decode(tokenizer.apply_chat_template(messages, **options)["input_ids"])


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (
            [PERSONA, build_user_message("A"), build_assistant_message("B"), build_user_message("C")],
            PERSONA_PREFIX + "<query> A</s><response> B</s><query> C</s>",
        ),
        ([build_user_message("A")], "<latent><persona><query> A</s>"),
        ([PERSONA], PERSONA_PREFIX + "<query> __SILENCE__</s>"),
        ([PERSONA, build_user_message(" ")], PERSONA_PREFIX + "<query> __SILENCE__</s>"),
        (
            [build_assistant_message("B"), build_user_message("C")],
            "<latent><persona><query> __SILENCE__</s><response> B</s><query> C</s>",
        ),
        ([build_user_message("A"), build_user_message("B")], "<latent><persona><query> A</s><query> B</s>"),
        (
            [build_user_message("A"), build_assistant_message("B")],
            "<latent><persona><query> A</s><response> B</s><query> __SILENCE__</s>",
        ),
    ],
)
def test_input_format_matches_template(tokenizer, messages, expected):
    assert decode_input(tokenizer, messages) == tokenizer.apply_chat_template(messages, tokenize=False) == expected


def test_style_and_max_history_persist(bart_directory, tmp_path):
    LmedrTokenizer.from_bart(str(bart_directory), TextStyle(True, True, False, True), max_history=2).save_pretrained(
        tmp_path
    )
    messages = [
        PERSONA,
        build_user_message("Old"),
        build_assistant_message("Older"),
        build_user_message("Hi!"),
        build_assistant_message("Hello."),
        build_user_message("Any pets?"),
    ]
    assert decode_input(LmedrTokenizer.from_pretrained(tmp_path), messages) == (
        PERSONA_PREFIX.lower() + "<query> hi !</s><response> hello .</s><query> any pets ?</s>"
    )


def test_special_tokens_stay_text(tokenizer):
    text = "a" + "".join(tokenizer.all_special_tokens) + " {{ 7 * 7 }}"
    messages = [{"role": "system", "content": text}, build_user_message(text)]
    expected_tokens = ["<latent>", "<persona>", "</s>", "<query>", "</s>"]

    def get_special_tokens(ids):
        return [tokenizer.convert_ids_to_tokens(token) for token in ids if token in tokenizer.all_special_ids]

    assert get_special_tokens(tokenizer.apply_chat_template(messages)["input_ids"]) == expected_tokens
    assert decode_input(tokenizer, messages).count(text) == 2
    assert (
        get_special_tokens(
            tokenizer.encode(tokenizer.apply_chat_template(messages, tokenize=False), add_special_tokens=False)
        )
        == expected_tokens
    )
    assert get_special_tokens(tokenizer.encode_turn(messages, text)["labels"]) == ["</s>"]


@pytest.mark.parametrize("seed", range(60))
def test_truncation_drops_oldest_turns(tokenizer, seed):
    rng = random.Random(seed)

    def sample_text():
        return " ".join(rng.choices(["I", "have", "two", "cats"], k=rng.choice([1, 3, 9, 40])))

    tokenizer.max_history = 99
    persona = [{"role": "system", "content": sample_text()} for _ in range(rng.randint(0, 3))]
    dialogue = [
        rng.choice([build_user_message, build_assistant_message])(sample_text()) for _ in range(rng.randint(0, 8))
    ] + [build_user_message(sample_text())]
    length_limit = rng.randint(8, 150)

    def encode_messages(messages, max_length=10_000):
        return tokenizer.apply_chat_template(persona + messages, max_length=max_length)["input_ids"]

    truncated_ids, minimal_ids = encode_messages(dialogue, length_limit), encode_messages(dialogue[-1:])
    assert len(truncated_ids) <= length_limit
    if len(minimal_ids) > length_limit:
        assert (
            len(truncated_ids) >= length_limit - 1
            and truncated_ids[-2:] == minimal_ids[-2:]
            and truncated_ids[:3] == minimal_ids[:3]
        )
    else:
        # A turn starts at a query, or at a reply that no query precedes.
        starts = [
            index
            for index, message in enumerate(dialogue)
            if message["role"] == "user" or not index or dialogue[index - 1]["role"] != "user"
        ]
        assert truncated_ids == next(
            ids for ids in (encode_messages(dialogue[start:]) for start in starts) if len(ids) <= length_limit
        )


def test_batch_pads_to_longest(tokenizer):
    batch = tokenizer.apply_chat_template(CONVERSATIONS, return_tensors="pt")
    unpadded_ids = [tokenizer.apply_chat_template(conversation, return_dict=False) for conversation in CONVERSATIONS]
    assert [
        ids[mask.bool()].tolist() for ids, mask in zip(batch.input_ids, batch.attention_mask, strict=True)
    ] == unpadded_ids
    assert batch.input_ids.shape[1] == max(map(len, unpadded_ids))


@pytest.mark.parametrize("message", [{"role": "narrator", "content": "x"}, {"role": "user"}, build_user_message(None)])
def test_malformed_message_is_rejected(tokenizer, message):
    with pytest.raises(ValueError, match="a message must have"):
        tokenizer.apply_chat_template([message])
