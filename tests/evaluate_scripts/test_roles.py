import pytest
from helpers import build_tiny_rorepo, write_dailydialog

from lmedr.corpora import read_dialogues, turns_of
from lmedr.corpora.encoded import EncodedTurns
from lmedr.evaluate_scripts.roles import compute_role_hits, find_role_distractor
from lmedr.runtime.inference import InferenceRunner


def test_role_distractor_skips_duplicates(rorepo_tokenizer, tmp_path):
    path = write_dailydialog(tmp_path / "one.txt", [["Hi .", "Bye .", "bye.", "Wait .", "Yes ?"]])
    turns = EncodedTurns(turns_of(read_dialogues(path)), rorepo_tokenizer)
    assert [find_role_distractor(turns, index) for index in range(4)] == ["Yes ?", "Wait .", "Yes ?", None]


@pytest.mark.parametrize("family", ["lmedr", "rorepo"])
def test_role_hits_match_turn_loop(family, model, tokenizer, rorepo_tokenizer, dailydialog_directory):
    if family == "rorepo":
        model, tokenizer = build_tiny_rorepo(rorepo_tokenizer), rorepo_tokenizer
    turns = turns_of(read_dialogues(dailydialog_directory / "dialogues_test.txt"))

    def compute_pmi(messages, text):
        conditional, unconditional = (
            model(**tokenizer.collate([tokenizer.encode_turn(context, text)])) for context in (messages, [])
        )
        return (unconditional.reply_nll - conditional.reply_nll).item()

    expected = []
    for turn in turns:
        later_utterances = turn.dialogue.utterances[turn.position + 1 :]
        expected.append(
            compute_pmi(turn.messages, turn.reply.text) > compute_pmi(turn.messages, later_utterances[0].text)
            if later_utterances
            else None
        )
    assert (
        compute_role_hits(InferenceRunner(model, 7, bf16=False, progress=False), EncodedTurns(turns, tokenizer))
        == expected
    )
    assert set(expected) == {True, False, None}
