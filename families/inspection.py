"""`lmedr inspect`: analyze and plot a model's internal state, as its family defines it."""

import json
from pathlib import Path

from ..corpora.encoded import EncodedTurns
from ..corpora.records import hash_records
from ..evaluate_scripts.protocols import EvaluationTask
from ..runtime.hardware import has_bf16, log_hardware
from ..runtime.inference import InferenceRunner
from ..runtime.loading import get_model_fingerprint, load_model
from ..utils.atomic_io import ResultsDirectory
from . import get_family

REPORT_FILE = "inspect.json"
OUTPUT_PATTERNS = (REPORT_FILE, "slots.png", "cosines.png", "changes.png", "attention-*.png")


def run_inspection(
    model: str,
    data: str,
    output_dir: str | Path = "runs/inspect",
    max_turns: int = 200,
    batch_size: int = 16,
    character: str | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    overwrite_output_dir: bool = False,
) -> list[Path]:
    """Inspect `model` on the first `max_turns` turns of `data`. Return the paths of the plots, then the report's."""
    turns = EvaluationTask.read_task(data, "convai2", character).turns[:max_turns]
    dialogue_model, tokenizer = load_model(model, trust_remote_code)
    family = get_family(model)
    run_fingerprint = [get_model_fingerprint(model), hash_records(turn.dialogue for turn in turns), seed]
    results_directory = ResultsDirectory(output_dir, OUTPUT_PATTERNS, run_fingerprint, overwrite_output_dir)
    log_hardware(dialogue_model, use_autocast=has_bf16(dialogue_model.device))
    report = family.inspect_model(InferenceRunner(dialogue_model, batch_size), EncodedTurns(turns, tokenizer), seed)
    with results_directory.replace_results() as staging_directory:
        plot_paths = family.save_plots(report, staging_directory)
        (staging_directory / REPORT_FILE).write_text(json.dumps(report) + "\n", "utf-8")
    return [*(results_directory.path / path.name for path in plot_paths), results_directory.path / REPORT_FILE]
