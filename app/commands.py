"""The implementation of each command. Imports are lazy, so that the commands that only read text start without torch.

The parser omits the flags that are not passed. A command forwards those as a `TypedDict`, so that each default is
defined once, by the function or dataclass that uses it, and mypy checks the call.
"""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from ..corpora import character_cards, read_dialogues, read_pairs, turns_of
from ..corpora.files import sanitize_for_terminal
from ..corpora.held_out import split_held_out
from ..corpora.reading import NotDialoguesError
from ..errors import InputError
from .process import pause_garbage_collection, release_freed_memory, release_openmp_threads

if TYPE_CHECKING:
    from ..experiments.comparison import System
    from .chat import Character

DEMO_PORTS = range(7860, 7960)
DEFAULT_SEEDS = (42,)


class ScoringFlags(TypedDict, total=False):
    protocol: str
    max_turns: int
    judge: str
    character: str


class ScoreFlags(ScoringFlags, total=False):
    compare: str
    train_file: str
    seed: int


class ComparisonFlags(ScoringFlags, total=False):
    references: str


class DecodingFlags(TypedDict, total=False):
    decoding: str
    rerank_judge: str
    recall: bool
    check: bool
    trust_remote_code: bool


class EvaluationFlags(ComparisonFlags, DecodingFlags, total=False):
    train_file: str
    max_history: int
    num_candidates: int
    num_beams: int
    latent_temperature: float
    guidance: float
    batch_size: int
    fp32: bool
    int8: bool
    seed: int
    overwrite_output_dir: bool


class CharacterFlags(DecodingFlags, total=False):
    persona: list[str]
    persona_file: str


class InspectionFlags(TypedDict, total=False):
    output_dir: str
    max_turns: int
    batch_size: int
    character: str
    seed: int
    trust_remote_code: bool
    overwrite_output_dir: bool


class NliTrainingFlags(TypedDict, total=False):
    train_file: str
    model_name_or_path: str
    max_pairs: int
    num_train_epochs: float
    learning_rate: float
    batch_size: int
    seed: int


def train_model(train_flags: list[str]) -> None:
    """Train a model, or resume its training."""
    from ..train import parsing, run

    run.run_training(parsing.parse_train_arguments(train_flags))


def evaluate_model(model: str, data: str, output_dir: str, **flags: Unpack[EvaluationFlags]) -> None:
    """Generate replies with a model, and score them."""
    from ..evaluate_scripts.character_protocols import CHARACTER_EVALUATORS, create_character_evaluator
    from ..evaluate_scripts.corpus_protocols import CorpusEvaluator
    from ..evaluate_scripts.reports.tables import format_metrics_table

    is_character_protocol = flags.get("protocol") in CHARACTER_EVALUATORS
    evaluator = create_character_evaluator(data, flags) if is_character_protocol else CorpusEvaluator(data, **flags)
    if result := evaluator.evaluate_model(model, output_dir):
        print(format_metrics_table(result.report))
        for row in result.report.get("wrong", []):
            print(f"wrong: {sanitize_for_terminal(row['query'])}  ->  {sanitize_for_terminal(row['reply'])}")


def score_predictions(predictions: str, data: str, **flags: Unpack[ScoreFlags]) -> None:
    """Score a file of replies from any system."""
    from ..evaluate_scripts import protocols

    print(json.dumps(protocols.score_predictions_file(predictions, data, **flags), indent=1))


def describe_corpus(
    source: str,
    split: str = "train",
    character: str | None = None,
    held_out: int | None = None,
    dump: bool = False,
    replies: bool = False,
) -> None:
    """Validate a corpus, and summarize or print it."""
    records: list[Any]
    try:
        records = read_dialogues(source, split=split, character=character)
    except NotDialoguesError:
        if replies or held_out:
            raise
        records = read_pairs(source, split=split)
        summary = {"pairs": len(records), "entailed": sum(pair.label == "entailment" for pair in records)}
    else:
        records = split_held_out(records, held_out)[1] if held_out else records
        turns = turns_of(records)
        summary = {
            "dialogues": len(records),
            "turns": len(turns),
            "dialogues_with_persona": sum(bool(dialogue.persona) for dialogue in records),
            "turns_with_candidates": sum(bool(turn.reply.distractors) for turn in turns),
        }
    lines: Iterable[str]
    if dump:
        lines = (json.dumps(record.to_json(), ensure_ascii=False) for record in records)
    elif replies:
        lines = (sanitize_for_terminal(turn.reply.text) for turn in turns)
    else:
        lines = [json.dumps(summary)]
    sys.stdout.buffer.writelines(f"{line}\n".encode() for line in lines)


def run_chat(model: str, seed: int | None = None, show_recalled: bool = False, **flags: Unpack[CharacterFlags]) -> None:
    """Chat with a model in the terminal."""
    (character,) = _load_characters([model], seed=seed, **flags).values()
    from .chat import run_chat_loop

    run_chat_loop(character, show_recalled)


def serve_api(
    models: list[str],
    host: str = "127.0.0.1",
    port: int = 8000,
    api_key: str | None = None,
    allow_origin: Sequence[str] = (),
    **flags: Unpack[CharacterFlags],
) -> None:
    """Serve OpenAI's chat API, with each model as a character."""
    _validate_server_installed("serve")
    from .server import middleware, startup

    api_key = api_key or os.environ.get("LMEDR_API_KEY") or None
    if api_key is None and not middleware.is_loopback(host):
        raise InputError(f"--host {host} is reachable from other machines; set LMEDR_API_KEY, or pass --api_key")
    with startup.bind_socket(host, [port]) as listener:
        characters = _load_characters(models, **flags)
        _warm_up_characters(characters.values())
        from .server.api import build_api

        origins = [origin.rstrip("/") for origin in allow_origin]  # The Origin header has no trailing slash.
        startup.run_server(build_api(characters, api_key, origins), listener, "/v1")


def serve_demo(model: str, port: int | None = None, **flags: Unpack[CharacterFlags]) -> None:
    """Chat with a model in the browser."""
    _validate_server_installed("demo")
    from .server import startup

    with startup.bind_socket("127.0.0.1", DEMO_PORTS if port is None else [port]) as listener:
        characters = _load_characters([model], **flags)
        _warm_up_characters(characters.values())
        from .server.api import build_api
        from .server.demo_routes import add_demo_routes

        app = build_api(characters)
        add_demo_routes(app, *characters.values())
        startup.run_server(app, listener, "/")


def _validate_server_installed(extra: str) -> None:
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError(
            f'`lmedr {extra}` requires FastAPI and uvicorn; run `pip install ".[{extra}]"` in the lmedr checkout'
        )


def _load_characters(
    models: list[str],
    seed: int | None = None,
    persona: Sequence[str] = (),
    persona_file: str | None = None,
    **flags: Unpack[DecodingFlags],
) -> "dict[str, Character]":
    """Load `models` with the persona of `persona_file` and `persona`, which is validated before torch is imported."""
    profile = character_cards.read_character(persona_file) if persona_file else character_cards.CharacterProfile([])
    profile.facts += persona
    with pause_garbage_collection():
        from .chat import load_characters

        return load_characters(models, profile, seed=seed, **flags)


def _warm_up_characters(characters: "Iterable[Character]") -> None:
    for character in characters:
        character.warm_up_model()
    release_openmp_threads()
    release_freed_memory()


def inspect_model(model: str, data: str, **flags: Unpack[InspectionFlags]) -> None:
    """Plot LMEDR's memory weights, or RoRePo's attention."""
    from ..families.inspection import run_inspection

    print(*run_inspection(model, data, **flags), sep="\n")


def run_conversion(source: str, destination: str, corpus: str | None = None) -> None:
    """Convert the LMEDR authors' checkpoint to this package's format."""
    from ..families.convert import convert_checkpoint

    convert_checkpoint(source, destination, corpus)


class OnnxExportFlags(TypedDict, total=False):
    quantize: bool
    hub_model_id: str


def run_export(
    model: str,
    destination: str,
    trust_remote_code: bool = False,
    export_format: str = "transformers",
    **flags: Unpack[OnnxExportFlags],
) -> None:
    """Merge an adapter into a complete model, or convert a model to ONNX for Node.js and browsers."""
    from ..families.export import export_model, export_onnx_model
    from .server.page_files import find_page_files

    if export_format == "onnx":
        export_onnx_model(model, destination, find_page_files("browser"), trust_remote_code, **flags)
    elif flags:
        raise InputError(f"--{min(flags)} has no effect with --format {export_format}; add --format onnx")
    else:
        export_model(model, destination, trust_remote_code)


def run_nli_training(
    output_dir: str, eval_file: str | None = None, overwrite_output_dir: bool = False, **flags: Unpack[NliTrainingFlags]
) -> None:
    """Train an NLI classifier that scores persona consistency."""
    from ..train.judge import NliTrainingArguments, train_nli_classifier

    print(
        json.dumps(
            train_nli_classifier(NliTrainingArguments(**flags), output_dir, eval_file, overwrite_output_dir), indent=1
        )
    )


def compare_recipes(
    recipes: list[str],
    train_flags: list[str],
    test_file: str,
    output_dir: str,
    seeds: Sequence[int] = DEFAULT_SEEDS,
    ranking_file: str | None = None,
    **flags: Unpack[ComparisonFlags],
) -> None:
    """Train several recipes with several seeds, and compare them in one table."""
    from ..experiments.comparison import System

    shared_flags = _add_character_flag(train_flags, flags.get("character"))
    systems = [System.from_text(recipe, shared_flags) for recipe in recipes]
    _print_comparison(systems, test_file, output_dir, seeds, ranking_file, flags)


def run_ablation(
    train_flags: list[str],
    test_file: str,
    output_dir: str,
    seeds: Sequence[int] = DEFAULT_SEEDS,
    ranking_file: str | None = None,
    **flags: Unpack[ComparisonFlags],
) -> None:
    """Train and compare the variants of a paper's ablation."""
    from ..experiments.ablation import build_ablation_systems

    systems = build_ablation_systems(_add_character_flag(train_flags, flags.get("character")), output_dir)
    _print_comparison(systems, test_file, output_dir, seeds, ranking_file, flags)


def _add_character_flag(train_flags: list[str], character: str | None) -> list[str]:
    """Forward `--character` to training, since it applies to the training data as well as to `--test_file`."""
    return train_flags if character is None else [*train_flags, f"--character={character}"]


def _print_comparison(
    systems: "list[System]",
    test_file: str,
    output_dir: str,
    seeds: Sequence[int],
    ranking_file: str | None,
    flags: ComparisonFlags,
) -> None:
    from ..evaluate_scripts.character_protocols import DnliRankingEvaluator
    from ..evaluate_scripts.corpus_protocols import CorpusEvaluator
    from ..experiments import comparison

    ranking = DnliRankingEvaluator(ranking_file, "dnli-ranking") if ranking_file else None
    if table := comparison.compare_systems(systems, CorpusEvaluator(test_file, **flags), seeds, output_dir, ranking):
        print(table)


def write_sheets(
    data: str,
    system: list[str],
    output_dir: str,
    turns: int = 100,
    raters: int = 4,
    max_turns: int | None = None,
    seed: int = 0,
    character: str | None = None,
) -> None:
    """Write blind, shuffled rating sheets."""
    from ..evaluate_scripts.reports import ratings

    systems = {name: path for name, _, path in (value.partition("=") for value in system) if name and path}
    if len(systems) != len(system):
        raise InputError("each --system must be NAME=PREDICTIONS, with a unique NAME")
    ratings.write_sheets(data, systems, Path(output_dir), turns, raters, max_turns, seed, character)
    print(f"Give each rater a sheet and instructions.txt from {output_dir}. Do not share key.json.")


def read_sheets(directory: str, sheets: Sequence[str] = ()) -> None:
    """Aggregate completed rating sheets."""
    from ..evaluate_scripts.reports import ratings

    print(json.dumps(ratings.read_sheets(Path(directory), [Path(sheet) for sheet in sheets]), indent=1))
