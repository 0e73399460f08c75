"""Measure what the history costs a model on questions that do not need it.

Each question is scored twice: after the whole history, and as the only message.

Usage: python benchmarks/history.py MODEL COQA_VALID CONVERSATIONS
"""

import argparse
import json
import re
from collections.abc import Sequence
from itertools import batched

import torch

import lmedr
from lmedr.corpora import Turn, read_dialogues, turns_of
from lmedr.corpora.questions import Messages, read_questions
from lmedr.evaluate_scripts.metrics.bootstrap import Statistic, build_mean_statistic, compare_systems_paired
from lmedr.models.pipeline_lmedr import PersonaChatPipeline

BATCH_SIZE = 8
MIN_HISTORY_UTTERANCES = 5
MIN_QUESTION_WORDS = 5
ANAPHOR = re.compile(
    r"(?i)\b(he|she|it|they|his|her|hers|their|them|this|that|those|these|him|its|there|else|other|others|another"
    r"|then|next|one|and|also|after|before|about)\b"
)
PROPER_NOUN = re.compile(r"(?<=[a-z] )[A-Z]")


def is_self_contained(turn: Turn) -> bool:
    """Return whether the query follows at least two exchanges, names its subject, and has no word that refers back."""
    is_long_enough = turn.position >= MIN_HISTORY_UTTERANCES and len(turn.query.split()) >= MIN_QUESTION_WORDS
    return is_long_enough and bool(PROPER_NOUN.search(turn.query)) and not ANAPHOR.search(turn.query)


def drop_history(messages: Messages) -> Messages:
    return [messages[0], messages[-1]]


@torch.no_grad()
def score_answers(chat: PersonaChatPipeline, examples: Sequence[tuple[Messages, str]]) -> dict[str, Statistic]:
    """Score reference answers. An exact match is an answer that greedy decoding reproduces token for token."""
    exact_matches = []
    answer_nll = []
    for batch_examples in batched(examples, BATCH_SIZE):
        batch = chat.tokenizer.collate([chat.tokenizer.encode_turn(*example) for example in batch_examples])
        output = chat.model(**batch.to(chat.device))
        is_predicted = (output.logits.argmax(-1) == batch["labels"]) | (batch["labels"] < 0)  # (batch_size, length)
        exact_matches += (100 * is_predicted.all(1)).tolist()
        answer_nll += output.reply_nll.tolist()
    return {"exact_match": build_mean_statistic(exact_matches), "answer_nll": build_mean_statistic(answer_nll)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("coqa_valid", help="held-out CoQA passages, as scripts.character_data writes them")
    parser.add_argument("conversations", help="a file of the interview protocol")
    args = parser.parse_args()
    chat = lmedr.pipeline(args.model)

    turns = [turn for turn in turns_of(read_dialogues(args.coqa_valid)) if is_self_contained(turn)]
    with_history = score_answers(chat, [(turn.messages, turn.reply.text) for turn in turns])
    without_history = score_answers(chat, [(drop_history(turn.messages), turn.reply.text) for turn in turns])
    comparison = compare_systems_paired(with_history, without_history, [turn.dialogue_index for turn in turns])

    questions = [question for question in read_questions(args.conversations) if question.expect]
    correct_counts = {}
    conversations = [question.messages for question in questions]
    for name, inputs in {"whole_history": conversations, "last_message": [*map(drop_history, conversations)]}.items():
        results = chat(inputs, num_beams=1, recall=False)
        replies = [result[0]["generated_text"][-1]["content"] for result in results]
        correct_counts[name] = sum(bool(q.is_answered_by(reply)) for q, reply in zip(questions, replies, strict=True))
    print(json.dumps({"coqa_questions": len(turns), **comparison, "correct_turns": correct_counts}, indent=1))


if __name__ == "__main__":
    main()
