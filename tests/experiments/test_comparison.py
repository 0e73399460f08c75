import json
from statistics import fmean

import numpy as np
import pytest

from lmedr.errors import InputError
from lmedr.evaluate_scripts.metrics.bootstrap import build_mean_statistic, compare_over_seeds
from lmedr.evaluate_scripts.reports.tables import format_latex_table
from lmedr.experiments.comparison import System, validate_existing_tables
from lmedr.train import data


@pytest.fixture
def compare_flags(train_flags, tmp_path):
    evaluation_flags = ["--test_file", "sample:valid", "--max_turns", 24, "--output_dir", tmp_path]
    return ["compare", *train_flags[1:], "--num_train_epochs", 1, *evaluation_flags]


def test_compare_reports_scores_and_p_values(run_cli, compare_flags, tmp_path, monkeypatch):
    sources, read_dialogues = [], data.read_dialogues
    monkeypatch.setattr(
        data, "read_dialogues", lambda source, **kwargs: sources.append(source) or read_dialogues(source, **kwargs)
    )
    stdout = run_cli(*compare_flags, "--recipes", "demo --learning_rate 0", "my_idea=demo", "--seeds", 1, 2).out
    assert sources == ["sample:train"] and stdout == (tmp_path / "table.md").read_text()

    header, _, baseline_row, system_row = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in stdout.splitlines()
    ]
    assert (baseline_row[0], system_row[0]) == ("demo-learning_rate-0", "my_idea")
    ppl = [
        fmean(json.loads((tmp_path / f"{name}-seed{seed}/metrics.json").read_text())["ppl"] for seed in (1, 2))
        for name in (baseline_row[0], system_row[0])
    ]
    comparison = json.loads((tmp_path / "comparison.json").read_text())["systems"]["my_idea"]["against_baseline"]["ppl"]
    assert [comparison["other_score"], comparison["score"]] == pytest.approx(ppl) and comparison["p_value"] < 0.01
    ppl_cell = system_row[header.index("PPL of a BPE token")]
    assert ppl_cell.startswith(f"{ppl[1]:.2f} ± ") and ppl_cell.endswith("= 0.002)")
    assert rf"my\_idea & {system_row[1]} &".replace("±", r"$\pm$") in (tmp_path / "table.tex").read_text()


def test_single_seed_gain_is_insignificant():
    noise = np.random.default_rng(0).normal(size=200)

    def compute_p_value(gains):
        runs = [{"f1": build_mean_statistic(noise + gain)} for gain in gains]
        return compare_over_seeds(runs, [{"f1": build_mean_statistic(noise)}] * 3, range(200))["f1"]["p_value"]

    assert compute_p_value([1, 1, 1]) < 0.01 and compute_p_value([3.2, -0.1, -0.1]) > 0.3


def test_latex_escapes_special_characters():
    assert r"\textbackslash{}input\{x\} \& 5\% \\" in format_latex_table([["a"], [r"\input{x} & 5%"]])


@pytest.mark.parametrize(
    ("recipes", "message"),
    [
        (["demo", "demo"], "two systems are named demo"),
        (["demo", "demo --seed 3"], "share --seeds"),
        (["demo", "demo --latent_size 3"], "--latent_size does not apply"),
        (["demo", "dmeo"], "no such recipe"),
    ],
)
def test_invalid_recipe_fails_before_training(run_failing_cli, compare_flags, tmp_path, recipes, message):
    assert message in run_failing_cli(*compare_flags, "--recipes", *recipes)
    assert not list(tmp_path.iterdir())


def test_existing_tables_are_protected(run_failing_cli, compare_flags, tmp_path):
    (tmp_path / "table.md").write_text("user content")
    assert "other systems, seeds or files (table.md)" in run_failing_cli(
        *compare_flags, "--recipes", "a=demo", "b=demo"
    )
    (tmp_path / "comparison.json").write_text(json.dumps({"seeds": [1], "systems": {"a": {}}}))
    systems = [System(name, name, []) for name in "ab"]
    validate_existing_tables(systems, [1, 2], tmp_path, has_ranking=True)
    for subset in ((systems[1:], [1]), (systems, [2])):
        with pytest.raises(InputError):
            validate_existing_tables(*subset, tmp_path, has_ranking=True)
    (tmp_path / "comparison.json").write_text(json.dumps({"seeds": [1], "systems": {"a": {}}, "ranking": {}}))
    with pytest.raises(InputError):
        validate_existing_tables(systems, [1], tmp_path, has_ranking=False)
