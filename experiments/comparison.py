"""Train several systems with several seeds, evaluate them on the same turns, and tabulate the results."""

import gc
import json
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..evaluate_scripts.character_protocols import DnliRankingEvaluator
from ..evaluate_scripts.corpus_protocols import CorpusEvaluator
from ..evaluate_scripts.reports.tables import format_latex_table, format_markdown_table
from ..evaluate_scripts.results import EvaluationResult
from ..runtime.loading import load_config_dict
from ..train.arguments import RunArguments
from ..train.data import CorpusCache
from ..train.parsing import parse_train_arguments
from ..train.run import run_training
from ..utils.atomic_io import format_json, validate_output_directory, write_text_files
from .summary import Summary, build_difference_rows, build_score_rows, summarize_results

SCORES_FILE = "table.md"
LATEX_FILE = "table.tex"
DIFFERENCES_FILE = "differences.md"
RECORD_FILE = "comparison.json"
OUTPUT_FILES = (SCORES_FILE, LATEX_FILE, DIFFERENCES_FILE, RECORD_FILE)
RANKING_PREFIX = "DNLI "  # For the titles of the ranking metrics, since the test file also has a Hits@1.


@dataclass
class System:
    """One row of a comparison.

    Args:
        name: The prefix of its run directories.
        title: Its label in the tables.
        flags: The arguments of `lmedr train`.
    """

    name: str
    title: str
    flags: list[str]

    @classmethod
    def from_text(cls, text: str, shared_flags: Sequence[str]) -> "System":
        """Parse `[NAME=]RECIPE [flags]`. These flags override `shared_flags`, and both override the recipe."""
        name_match = re.fullmatch(r"(?s)(\w[\w.-]*)=(.*)", text.strip())
        try:
            arguments = shlex.split(name_match[2] if name_match else text)
        except ValueError as error:
            raise InputError(f"--recipes {text!r}: {error}") from None
        if not arguments:
            raise InputError(f"--recipes {text!r}: write each as [NAME=]RECIPE [flags]")
        for argument in arguments:
            if argument.partition("=")[0] in ("--seed", "--output_dir"):
                raise InputError(f"--recipes {text!r}: all systems share --seeds and --output_dir; drop {argument}")
        recipe = [] if arguments[0].startswith("-") else arguments[:1]
        name = name_match[1] if name_match else re.sub(r"\W+", "-", " ".join(arguments)).strip("-")
        return cls(name, name, [*recipe, *shared_flags, *arguments[len(recipe) :]])

    def parse_settings(self, seed: int, output_directory: Path) -> RunArguments:
        """Parse the training settings of this system's run with `seed`."""
        model_directory = output_directory / f"{self.name}-seed{seed}" / "model"
        return parse_train_arguments([*self.flags, f"--seed={seed}", f"--output_dir={model_directory}"])


def compare_systems(
    systems: Sequence[System],
    evaluation: CorpusEvaluator,
    seeds: Sequence[int],
    output_dir: str | Path,
    ranking: DnliRankingEvaluator | None = None,
) -> str | None:
    """Train and evaluate each of `systems` with each of `seeds`. Finished runs are not trained again.

    Args:
        systems: The systems to compare. The first is the baseline.
        ranking: An additional evaluation on Dialogue NLI's ranking sets.

    Returns:
        The Markdown table of scores on the main process, and `None` on the others.
    """
    output_directory = Path(output_dir)
    seeds = list(dict.fromkeys(seeds))
    validate_comparison(systems, evaluation, ranking, seeds[0], output_directory)
    overwrite = systems[0].parse_settings(seeds[0], output_directory).training.overwrite_output_dir
    validate_existing_tables(systems, seeds, output_directory, has_ranking=ranking is not None, overwrite=overwrite)
    corpus_cache = CorpusCache()
    results: dict[str, list[EvaluationResult]] = {system.title: [] for system in systems}
    ranking_results: dict[str, list[EvaluationResult]] = {system.title: [] for system in systems}
    for seed in seeds:
        for system in systems:
            settings = system.parse_settings(seed, output_directory)
            model_directory = run_training(settings, corpus_cache).path
            model_class = settings.model.model_class
            evaluation.overwrite_output_dir = settings.training.overwrite_output_dir
            result = evaluation.evaluate_model(str(model_directory), model_directory.parent, model_class)
            if result is not None:
                results[system.title].append(result)
            if ranking is not None:
                ranking.overwrite_output_dir = settings.training.overwrite_output_dir
                ranking_result = ranking.evaluate_model(
                    str(model_directory), model_directory.parent / "ranking", model_class
                )
                ranking_results[system.title].append(ranking_result)
            gc.collect()  # A Trainer has reference cycles, which keep its model and optimizer in memory.
    if not all(results.values()):
        return None

    summary = summarize_results(results, evaluation.task.dialogue_indices, evaluation.seed)
    ranking_summary = summarize_results(ranking_results, range(len(ranking.turns)), ranking.seed) if ranking else None
    return write_tables(output_directory, seeds, summary, ranking_summary)


def write_tables(
    output_directory: Path, seeds: Sequence[int], summary: Summary, ranking_summary: Summary | None
) -> str:
    """Write `OUTPUT_FILES` to `output_directory`, and return the Markdown table of scores."""
    record = {"seeds": seeds, "systems": summary}
    summaries = {"": summary}
    if ranking_summary is not None:
        record["ranking"] = ranking_summary
        summaries[RANKING_PREFIX] = ranking_summary
    rows = build_score_rows(summaries)
    texts = {
        RECORD_FILE: format_json(record),
        SCORES_FILE: format_markdown_table(rows) + "\n",
        LATEX_FILE: format_latex_table(rows) + "\n",
        DIFFERENCES_FILE: format_markdown_table(build_difference_rows(summaries)) + "\n",
    }
    write_text_files(output_directory, texts)
    return format_markdown_table(rows)


def validate_comparison(
    systems: Sequence[System],
    evaluation: CorpusEvaluator,
    ranking: DnliRankingEvaluator | None,
    seed: int,
    output_directory: Path,
) -> None:
    """Raise an `InputError` for any invalid argument before training starts."""
    names = [system.name.casefold() for system in systems]
    for system in systems:
        if names.count(system.name.casefold()) > 1:
            raise InputError(f"two systems are named {system.name}; give them distinct names, as in NAME=RECIPE")
        for flag in system.flags:
            if flag.startswith("--push_to_hub"):
                raise InputError(f"{flag} does not apply to the systems of a comparison; drop it")
        system.parse_settings(seed, output_directory).model.get_config_overrides()
    if not evaluation.has_references:
        raise InputError(f"{evaluation.data}: the answers are undisclosed; add --references")
    if evaluation.judge:
        load_config_dict(evaluation.judge)
    if ranking is not None:
        ranking.validate_single_process()


def validate_existing_tables(
    systems: Sequence[System], seeds: Sequence[int], output_directory: Path, has_ranking: bool, overwrite: bool = False
) -> None:
    """Protect the tables in `output_directory`, unless the new ones keep all their systems, seeds and columns."""
    try:
        previous_record = json.loads((output_directory / RECORD_FILE).read_text("utf-8"))
        is_superset = (
            set(previous_record["systems"]) <= {system.title for system in systems}
            and set(previous_record["seeds"]) <= set(seeds)
            and (has_ranking or "ranking" not in previous_record)
        )
    except (OSError, ValueError, KeyError, TypeError):
        is_superset = False
    conflicts = [] if is_superset else [output_directory / file_name for file_name in OUTPUT_FILES]
    validate_output_directory(output_directory, conflicts, overwrite, "results for other systems, seeds or files")
