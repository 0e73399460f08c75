import re

import pytest
from helpers import assert_same_weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lmedr.corpora import read_dialogues
from lmedr.train.checkpoints.run_directory import RunDirectory
from lmedr.train.run_log import collect_curves


def test_log_lines_plot_and_tensorboard(run_cli, train_flags, tmp_path):
    output = run_cli(*train_flags, "--report_to", "tensorboard", "--output_dir", tmp_path)
    log = RunDirectory(tmp_path).read_record()["log"]
    lines = [line for line in output.err.splitlines() if line.startswith("step")]
    assert not output.out and len(lines) == 6 and max(map(len, lines)) <= 100
    assert lines[0].startswith(f"step  2/10  erm {log[0]['erm_loss']:.3f} | ")
    assert lines[1].startswith(f"step  5/10  lm {log[1]['lm_loss']:.3f} | bow {log[1]['bow_loss']:.2f}, choice ")
    assert "held out: Hits@1 " in lines[2] and f"PPL {log[2]['eval_ppl']:.2f} on 9 turns" in lines[2]

    queries = re.findall(r"(?m)^    (.*?)  ->  ", output.err)
    utterances = {utterance.text for dialogue in read_dialogues("sample:train") for utterance in dialogue.utterances}
    assert len(queries) == 6 and queries[:3] == queries[3:] and utterances >= set(queries)

    assert (tmp_path / "losses.png").read_bytes().startswith(b"\x89PNG")
    assert collect_curves(log)["lm loss"] == {5: log[1]["lm_loss"], 10: log[4]["lm_loss"]}
    (events,) = tmp_path.rglob("events.out.*")
    scalars = EventAccumulator(str(events)).Reload().Scalars("train/lm_loss")
    assert {event.step: event.value for event in scalars} == pytest.approx(collect_curves(log)["lm loss"])


def test_early_stopping_respects_patience(run_cli, train_flags, tmp_path, monkeypatch):
    def train_and_get_steps(name, *flags):
        perplexities = iter([9.0, 3.0, 5.0, 3.5, 4.0, 8.0])
        monkeypatch.setattr("lmedr.train.trainer.compute_metric_values", lambda statistics: {"ppl": next(perplexities)})
        stderr = run_cli(*train_flags, "--num_train_epochs", 6, "--output_dir", tmp_path / name, *flags).err
        record = RunDirectory(tmp_path / name).read_record()
        return record["step"], record["steps"], "stopping early" in stderr

    assert train_and_get_steps("default") == (10, 25, True)
    assert train_and_get_steps("never", "--patience", 0) == (10, 30, False)
    assert_same_weights(tmp_path / "default", tmp_path / "never")
