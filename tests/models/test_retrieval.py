import random

import pytest
import torch
from helpers import build_assistant_message, build_user_message
from transformers import AutoModel, AutoTokenizer

from lmedr import PersonaChatPipeline
from lmedr.models.generation import Reply, ReplyGenerator
from lmedr.models.retrieval import SentenceEncoder, retrieve_context
from lmedr.models.tokenization_utils import build_system_message

TOPICS = [("dog", "pet"), ("name", "called"), ("costs", "much"), ("sword",), ("shield",), ("baker", "job")]
FILLER_FACTS = [f"I own book {index}." for index in range(40)]


def encode_by_topic(texts):
    """Encode `texts` as a stub sentence encoder would, with one dimension per entry of `TOPICS`."""
    rows = [[float(any(word in text.lower() for word in topic)) for topic in TOPICS] + [0.5] for text in texts]
    return torch.nn.functional.normalize(torch.tensor(rows))


def build_persona(*facts):
    return build_system_message(facts)


def build_small_talk(count):
    return [
        message
        for index in range(count)
        for message in (build_user_message(f"I saw cloud {index}."), build_assistant_message("Nice."))
    ]


def test_short_context_skips_encoder():
    messages = [build_persona("I row.", "I knit."), *build_small_talk(6), build_user_message("Hi")]
    assert retrieve_context(messages, 7, encoder=None).messages == messages


@pytest.mark.parametrize("seed", range(5))
def test_retrieval_ignores_fact_position(seed):
    facts = random.Random(seed).sample([*FILLER_FACTS, "I have a dog."], 41)
    context = retrieve_context([build_persona(*facts), build_user_message("Any pets?")], 7, encode_by_topic)
    assert context.retrieved_items[0] == {"source": "persona", "text": "I have a dog."} and len(context.facts) == 4


def test_lexical_overlap_breaks_ties():
    assert (
        retrieve_context(
            [build_persona(*FILLER_FACTS), build_user_message("Where is book 17?")], 7, encode_by_topic
        ).facts[0]
        == "I own book 17."
    )


def test_follow_up_keeps_topic():
    facts = build_persona("A shield costs 30.", "A sword costs 45.", "A shield is heavy.", *FILLER_FACTS)
    for item, fact in (("shield", "A shield costs 30."), ("sword", "A sword costs 45.")):
        history = [
            build_user_message(f"Do you have a {item}?"),
            build_assistant_message("I do."),
            build_user_message("How much is it?"),
        ]
        assert retrieve_context([facts, *history], 7, encode_by_topic).facts[0] == fact


def test_retrieval_preserves_speakers():
    old_exchange = [
        build_user_message("Hi, my name is Kestrel."),
        build_assistant_message("Welcome! I am a baker. And you?"),
    ]
    messages = [build_persona("My name is Pip."), *build_small_talk(3), *old_exchange, *build_small_talk(12)]
    user_context = retrieve_context([*messages, build_user_message("What am I called?")], 7, encode_by_topic)
    assert {"source": "user", "text": old_exchange[0]["content"]} in user_context.retrieved_items
    assert not any("Kestrel" in fact for fact in user_context.facts)
    start = user_context.history.index(old_exchange[0])
    assert user_context.history[start + 1] == old_exchange[1] and user_context.history[-9:-1] == messages[-8:]
    assert sum(message["role"] == "user" for message in user_context.history) == 7

    assistant_context = retrieve_context([*messages, build_user_message("What is your job?")], 7, encode_by_topic)
    assert assistant_context.retrieved_items[0] == {"source": "assistant", "text": "I am a baker."}


def test_encoder_matches_mean_pooling(bert_directory):
    texts = ["I have two cats, and they run the house.", "No."]
    model, tokenizer = AutoModel.from_pretrained(bert_directory), AutoTokenizer.from_pretrained(bert_directory)
    means = torch.stack([model(**tokenizer(text, return_tensors="pt"))[0][0].mean(0) for text in texts])
    embeddings = SentenceEncoder(str(bert_directory), torch.device("cpu"))(texts)
    torch.testing.assert_close(embeddings, means / means.norm(dim=1, keepdim=True))


def test_long_persona_enables_retrieval(model, tokenizer, bert_directory):
    model.config.recall_model = str(bert_directory)
    chat, inputs = PersonaChatPipeline(model, tokenizer, device="cpu"), []
    model.get_encoder().register_forward_hook(
        lambda _, __, output: inputs.append(tokenizer.decode(output.input_ids[0]))
    )
    history = [
        build_user_message("Hello."),
        build_assistant_message("Hi there!"),
        build_user_message("Where is book 39?"),
    ]
    assert "recalled" not in chat([build_persona(*FILLER_FACTS[:8]), *history], max_new_tokens=2)[0]
    assert (
        chat([build_persona(*FILLER_FACTS), *history], max_new_tokens=2)[0]["recalled"][0]["text"] == "I own book 39."
    )
    assert "book 39.</s>" in inputs[1] and "Hi there!" in inputs[1]


def test_large_persona_cached_by_hash(bert_directory, monkeypatch):
    sentence_encoder, text_counts = SentenceEncoder(str(bert_directory), torch.device("cpu")), []
    stack = sentence_encoder._stack_embeddings
    monkeypatch.setattr(
        sentence_encoder,
        "_stack_embeddings",
        lambda texts, *rest: text_counts.append(len(texts)) or stack(texts, *rest),
    )
    large_persona = build_persona(*(f"I own book {index}." for index in range(300)))
    contexts = [
        retrieve_context([large_persona, build_user_message(f"Book {index}?")], 7, sentence_encoder)
        for index in (123, 45)
    ]
    assert [context.facts[0] for context in contexts] == ["I own book 123.", "I own book 45."]
    assert contexts[0].persona_index is contexts[1].persona_index and text_counts == [2, 300, 2]
    assert all(
        isinstance(key, int)
        for key in [*sentence_encoder.embedding_cache.entries, *sentence_encoder.matrix_cache.entries]
    )


def test_casing_uses_unretrieved_facts(model, tokenizer):
    tokenizer.text_style = {"lowercase": True}
    context = retrieve_context(
        [build_persona(*FILLER_FACTS, "I come from McAllen."), build_user_message("Where is book 3?")],
        7,
        encode_by_topic,
    )
    assert "I come from McAllen." not in context.facts
    assert ReplyGenerator(model, tokenizer).format_reply(Reply("in mcallen.", context)) == "In McAllen."
