import json
from statistics import fmean

from helpers import load_saved_weights

from lmedr.evaluate_scripts.reports.tables import format_metric_value, format_with_interval


def test_ablate_trains_each_variant_and_seed(run_cli, train_flags, tmp_path):
    flags = [*train_flags[1:], "--num_train_epochs", 1, "--test_file", "sample:valid", "--max_turns", 6]
    header, _, *rows = run_cli("ablate", *flags, "--seeds", 1, 2, "--output_dir", tmp_path).out.splitlines()
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in (header, *rows)]
    assert [row[0] for row in cells[1:]] == ["BART", "w/o ERM", "w/o DDM", "w/o OC", "LMEDR"]
    perplexities = [
        json.loads((tmp_path / f"without_erm-seed{seed}/metrics.json").read_text())["ppl"] for seed in (1, 2)
    ]
    assert perplexities[0] != perplexities[1]
    assert cells[2][cells[0].index("PPL of a BPE token")].startswith(f"{fmean(perplexities):.2f} ± ")
    assert not any("entailment" in name for name in load_saved_weights(tmp_path / "without_erm-seed1/model"))


def test_differences_match_score_and_evaluate(run_cli, train_flags, ranking_file, tmp_path):
    flags = [*train_flags[1:], "--nli_file", "sample:pairs", "--num_train_epochs", 1, "--lora_rank", 2]
    evaluation_flags = ["--test_file", "sample:valid", "--max_turns", 24, "--ranking_file", ranking_file]
    stdout = run_cli("ablate", "personachat-ablation", *flags, *evaluation_flags, "--output_dir", tmp_path).out
    assert "DNLI Contradict@1" in stdout
    lines = (tmp_path / "differences.md").read_text().splitlines()
    rows = {title: cells for title, *cells in ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)}
    assert (rows[""][0], rows[""][-1]) == ("BART", "LMEDR minus BART")

    full_directory, bart_directory = (tmp_path / f"{name}-seed42" for name in ("full", "bart"))
    comparison_flags = ["--compare", bart_directory / "predictions.jsonl", "--max_turns", 24]
    ppl = json.loads(run_cli("score", full_directory / "predictions.jsonl", "sample:valid", *comparison_flags).out)[
        "comparison"
    ]["ppl"]
    assert rows["PPL of a BPE token"][0] == format_metric_value(ppl["other_score"])
    assert rows["PPL of a BPE token"][-1] == format_with_interval(ppl["difference"], ppl["interval"])

    run_cli(
        *("evaluate", bart_directory / "model", ranking_file),
        *("--protocol", "dnli-ranking", "--output_dir", tmp_path / "ranking"),
    )
    ranking_metrics = json.loads((tmp_path / "ranking/metrics.json").read_text())
    for title, key in (("Hits@1", "hits_at_1"), ("Contradict@1", "contradict_at_1"), ("Entail@1", "entail_at_1")):
        assert rows[f"DNLI {title}"][0] == format_metric_value(ranking_metrics[key])
