import pytest

from lmedr.corpora import read_dialogues, turns_of
from lmedr.corpora.encoded import EncodedTurns
from lmedr.runtime.inference import InferenceRunner
from lmedr.train import held_out_scoring
from lmedr.train.checkpoints.run_directory import RunDirectory
from lmedr.train.held_out_scoring import sample_ranked_indices, score_held_out_turns


@pytest.fixture
def turns(tokenizer):
    return EncodedTurns(turns_of(read_dialogues("sample:valid"))[:12], tokenizer)


def test_sampled_scores_match_full_scores(model, turns):
    runner = InferenceRunner(model, batch_size=5, bf16=False, progress=False)
    expected = runner.score_turns(turns)
    scores = score_held_out_turns(runner, turns, [0, 7])
    assert [score.hit for score in scores] == [expected[0].hit, expected[7].hit] + [None] * 10
    assert sorted(score.nll for score in scores) == pytest.approx(sorted(score.nll for score in expected), rel=1e-4)


@pytest.mark.parametrize(("trained_turn_count", "expected_count"), [(0, 1), (320, 5), (10**6, 12)])
def test_ranked_count_follows_training_size(turns, monkeypatch, trained_turn_count, expected_count):
    monkeypatch.setattr(held_out_scoring, "MIN_RANKING_TOKENS", 0)
    indices = sample_ranked_indices(turns, trained_turn_count)
    assert len(set(indices)) == expected_count
    assert indices == sample_ranked_indices(turns, trained_turn_count)


@pytest.mark.parametrize(
    ("flags", "expected_count"),
    [
        (["--max_steps", 5], 6),  # A whole epoch, of 24 turns.
        (["--max_steps", 3], 3),
        (["--max_steps", 3, "--eval_strategy", "steps", "--eval_steps", 2], 2),
        (["--max_steps", 1, "--metric_for_best_model", "hits_at_1"], None),
    ],
)
def test_run_reports_ranked_count(run_cli, train_flags, tmp_path, monkeypatch, flags, expected_count):
    monkeypatch.setattr(held_out_scoring, "MIN_RANKING_TOKENS", 0)
    monkeypatch.setattr(held_out_scoring, "TRAINED_TURNS_PER_RANKED_TURN", 4)
    stderr = run_cli(*train_flags, *flags, "--output_dir", tmp_path).err
    results = RunDirectory(tmp_path).read_record()["results"]
    card = (tmp_path / "README.md").read_text()
    assert (results["turns"], results.get("ranked_turns")) == (9, expected_count)
    assert (f"on 9 turns (Hits@1 on {expected_count})" in stderr) == bool(expected_count)
    assert (f"a random sample of {expected_count} of these turns" in card) == bool(expected_count)
