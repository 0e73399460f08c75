"""The `lmedr` command: argument parsing, dispatch and error reporting."""

import argparse
import math
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, suppress
from typing import Any, NoReturn

from .. import __version__
from ..corpora.files import sanitize_for_terminal
from ..errors import InputError
from ..runtime.bundled import BUNDLED_MODEL
from ..runtime.logging_setup import ProgressStream, configure_logging, silence_stream
from . import commands
from .process import destroy_process_group_at_exit, keep_freed_memory, select_device

CORPUS_PROTOCOLS = ["convai2", "avsd", "dailydialog"]
CHARACTER_PROTOCOLS = ["interview", "dnli-ranking"]
TRAIN_FLAG_COMMANDS = {"train", "compare", "ablate"}  # These forward unrecognized flags to the training parser.
BATCH_COMMANDS = TRAIN_FLAG_COMMANDS | {"judge", "evaluate", "inspect"}  # These allocate large tensors at every step.
MAX_ERROR_LENGTH = 1000


class CommandParser(argparse.ArgumentParser):
    """A parser that raises `InputError`, and omits absent flags so that the command's own defaults apply."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **kwargs)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected an integer >= 1, not {text!r}")
    return int(text)


def parse_seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f"expected an integer from 0 to 2^31 - 1, not {text!r}")
    return int(text)


def parse_port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"expected a port from 0 to 65535, not {text!r}")
    return int(text)


def parse_finite_float(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
    raise argparse.ArgumentTypeError(f"expected a finite number, not {text!r}")


def parse_positive_float(text: str) -> float:
    if (value := parse_finite_float(text)) <= 0:
        raise argparse.ArgumentTypeError(f"expected a number > 0, not {text!r}")
    return value


def parse_non_negative_float(text: str) -> float:
    if (value := parse_finite_float(text)) < 0:
        raise argparse.ArgumentTypeError(f"expected a number >= 0, not {text!r}")
    return value


def parse_bool(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"expected true or false, not {text!r}")
    return text.lower() == "true"


SHARED_FLAGS: dict[str, dict[str, Any]] = {
    "model": {"metavar": "MODEL", "help": "a model directory or Hub name"},
    "data": {"metavar": "DATA", "help": "a file of dialogues, or a name such as convai2:valid_self_original"},
    "--output_dir": {"required": True, "help": "the output directory"},
    "--max_turns": {"type": parse_positive_int, "metavar": "N", "help": "use only the first N turns"},
    "--protocol": {"choices": CORPUS_PROTOCOLS, "help": "the set of metrics to compute"},
    "--references": {"help": "AVSD's six-reference file"},
    "--train_file": {"help": "also score only the turns that do not occur in these dialogues"},
    "--judge": {"help": "an NLI classifier, for C.Score and the contradiction rate"},
    "--character": {"help": "the speaker who is the assistant, if the speakers have names"},
    "--seed": {"type": parse_seed, "help": "the random seed"},
    "--batch_size": {"type": parse_positive_int, "help": "the number of examples per batch"},
    "--decoding": {"choices": ["beam", "rerank"], "help": "beam search, or sampling candidates and reranking them"},
    "--rerank_judge": {"help": "an NLI classifier that rejects candidates which contradict the persona"},
    "--persona": {"action": "append", "help": "a fact about the character; repeatable"},
    "--persona_file": {"help": "a character card, or a text file with one fact or paragraph per line"},
    "--recall": {
        "type": parse_bool,
        "metavar": "BOOL",
        "help": "retrieve only the relevant facts and utterances (the model's setting)",
    },
    "--check": {
        "type": parse_bool,
        "metavar": "BOOL",
        "help": "use the model's contradiction classifier (true if it has one)",
    },
    "--trust_remote_code": {"action": "store_true", "help": "run the code saved with a custom model subclass"},
    "--overwrite_output_dir": {"action": "store_true", "help": "replace existing results in --output_dir"},
    "--test_file": {"required": True, "help": "the dialogues on which the systems are compared"},
    "--ranking_file": {"help": "Dialogue NLI's ranking sets, to score consistency without an NLI classifier"},
}
MODEL_FLAGS = ("model", "--trust_remote_code")
SCORING_FLAGS = ("--max_turns", "--judge", "--character")
DECODING_FLAGS = ("--decoding", "--rerank_judge", "--recall", "--check")
CHARACTER_FLAGS = ("--trust_remote_code", "--persona", "--persona_file", *DECODING_FLAGS)
COMPARISON_FLAGS = ("--test_file", "--ranking_file", "--output_dir", "--protocol", "--references", *SCORING_FLAGS)


def add_command(
    subparsers: argparse._SubParsersAction, name: str, handler: Callable[..., None], *flags: str, **kwargs: Any
) -> CommandParser:
    """Add the command `name` with `flags` from `SHARED_FLAGS`. It calls `handler`, whose docstring is its help."""
    parser = subparsers.add_parser(name, help=handler.__doc__, description=handler.__doc__, **kwargs)
    parser.set_defaults(run=handler)
    parser.add_argument("--device", help="auto, cpu, cuda or cuda:N (auto)")
    for flag in flags:
        parser.add_argument(flag, **SHARED_FLAGS[flag])
    return parser


def add_evaluation_commands(subparsers: argparse._SubParsersAction) -> None:
    flags = [*MODEL_FLAGS, "data", *SCORING_FLAGS, "--references", "--train_file", *DECODING_FLAGS]
    flags += ["--output_dir", "--overwrite_output_dir", "--batch_size", "--seed"]
    parser = add_command(subparsers, "evaluate", commands.evaluate_model, *flags)
    parser.add_argument("--protocol", choices=CORPUS_PROTOCOLS + CHARACTER_PROTOCOLS, help="the metrics to compute")
    for flag, parse_value, description in [
        ("--max_history", parse_positive_int, "the number of queries that the model reads"),
        ("--num_beams", parse_positive_int, "the number of beams"),
        ("--num_candidates", parse_positive_int, "the number of candidates that `rerank` samples"),
        ("--latent_temperature", parse_non_negative_float, "RoRePo's latent: 0 is the prior's mean, 1 a sample"),
        ("--guidance", parse_non_negative_float, "RoRePo's guidance scale; 0 disables it"),
    ]:
        parser.add_argument(flag, type=parse_value, help=f"{description} (the model's setting)")
    precision_flags = parser.add_mutually_exclusive_group()
    precision_flags.add_argument("--fp32", action="store_true", help="use neither bf16 nor int8")
    precision_flags.add_argument("--int8", action="store_true", help="score a corpus in int8, on an x86 CPU")

    flags = ["--protocol", "--train_file", *SCORING_FLAGS, "--seed"]
    parser = add_command(subparsers, "score", commands.score_predictions, *flags)
    parser.add_argument(
        "predictions", metavar="PREDICTIONS", help="predictions.jsonl, one reply per line, or AVSD's result JSON"
    )
    parser.add_argument("data", metavar="DATA", help="the dialogues, or for avsd the six-reference file")
    parser.add_argument("--compare", metavar="OTHER", help="a second system's replies, for a paired comparison")


def add_data_command(subparsers: argparse._SubParsersAction) -> None:
    parser = add_command(subparsers, "data", commands.describe_corpus, "--character")
    parser.add_argument("source", metavar="FILE", help="dialogues or entailment pairs: a file or a name")
    parser.add_argument("--split", help="train or validation, if the source contains both")
    parser.add_argument(
        "--held_out", type=parse_positive_int, metavar="N", help="use only what --held_out_conversations N holds out"
    )
    output_group = parser.add_mutually_exclusive_group()
    output_group.add_argument("--dump", action="store_true", help="print the records as JSON Lines")
    output_group.add_argument("--replies", action="store_true", help="print the reference replies, one per line")


def add_chat_commands(subparsers: argparse._SubParsersAction) -> None:
    chat_parser = add_command(subparsers, "chat", commands.run_chat, *CHARACTER_FLAGS, "--seed")
    chat_parser.add_argument("--show_recalled", action="store_true", help="print what was retrieved for each reply")
    demo_parser = add_command(subparsers, "demo", commands.serve_demo, *CHARACTER_FLAGS)
    demo_parser.add_argument("--port", type=parse_port, help="the port on localhost (the first free one from 7860)")
    for parser in (chat_parser, demo_parser):
        parser.add_argument(
            "model", metavar="MODEL", nargs="?", default=BUNDLED_MODEL, help="a directory or Hub name (%(default)s)"
        )

    parser = add_command(subparsers, "serve", commands.serve_api, *CHARACTER_FLAGS)
    parser.add_argument("models", metavar="MODEL", nargs="*", default=[BUNDLED_MODEL], help=f"({BUNDLED_MODEL})")
    parser.add_argument("--host", help="the address to listen on; any but localhost requires an API key (127.0.0.1)")
    parser.add_argument("--port", type=parse_port, help="the port to listen on; 0 selects a free one (8000)")
    parser.add_argument("--api_key", help="the key that clients must send; LMEDR_API_KEY keeps it out of `ps`")
    parser.add_argument("--allow_origin", action="append", metavar="URL", help="an allowed CORS origin; repeatable")


def add_model_commands(subparsers: argparse._SubParsersAction) -> None:
    flags = [*MODEL_FLAGS, "data", "--max_turns", "--batch_size", "--character", "--seed", "--overwrite_output_dir"]
    parser = add_command(subparsers, "inspect", commands.inspect_model, *flags)
    parser.add_argument("--output_dir", help="the directory for the plots (runs/inspect)")

    parser = add_command(subparsers, "convert", commands.run_conversion)
    parser.add_argument("source", metavar="SRC", help="the directory that contains pytorch_model.bin")
    parser.add_argument("destination", metavar="DST", help="a new directory")
    parser.add_argument("--corpus", choices=["personachat", "avsd"], help="(inferred from the slot counts)")

    parser = add_command(subparsers, "export", commands.run_export, *MODEL_FLAGS)
    parser.add_argument("destination", metavar="DST", help="a new directory")
    parser.add_argument("--format", dest="export_format", choices=["transformers", "onnx"], help="(transformers)")
    parser.add_argument("--quantize", type=parse_bool, metavar="BOOL", help="for onnx, store int8 weights (true)")
    parser.add_argument("--hub_model_id", metavar="USER/NAME", help="for onnx, the Space that the model card links")

    flags = ["--output_dir", "--overwrite_output_dir", "--batch_size", "--seed"]
    parser = add_command(subparsers, "judge", commands.run_nli_training, *flags)
    parser.add_argument("--train_file", help="labeled pairs to train on (dnli:train)")
    parser.add_argument("--eval_file", help="labeled pairs on which to report accuracy")
    parser.add_argument("--model_name_or_path", help="the pretrained encoder (google-bert/bert-base-uncased)")
    parser.add_argument("--max_pairs", type=parse_positive_int, help="the number of training pairs to sample (10000)")
    parser.add_argument("--num_train_epochs", type=parse_positive_float, help="(2)")
    parser.add_argument("--learning_rate", type=parse_positive_float, help="(5e-5)")


def add_comparison_commands(subparsers: argparse._SubParsersAction) -> None:
    usage = "lmedr compare --recipes A B ... --test_file F --output_dir D [these flags] [flags of lmedr train, for all]"
    compare_parser = add_command(subparsers, "compare", commands.compare_recipes, *COMPARISON_FLAGS, usage=usage)
    compare_parser.add_argument(
        "--recipes", nargs="+", required=True, metavar='"[NAME=]RECIPE [flags]"', help="the first is the baseline"
    )
    usage = "lmedr ablate [RECIPE] --test_file F --output_dir D [these flags] [flags of lmedr train]"
    ablate_parser = add_command(subparsers, "ablate", commands.run_ablation, *COMPARISON_FLAGS, usage=usage)
    for parser in (compare_parser, ablate_parser):
        parser.add_argument("--seeds", "--seed", type=parse_seed, nargs="+", help="train each system per seed (42)")


def add_sheets_command(subparsers: argparse._SubParsersAction) -> None:
    description = "Write or read rating sheets for human evaluation."
    sheets_parser = subparsers.add_parser("sheets", help=description, description=description)
    actions = sheets_parser.add_subparsers(metavar="ACTION", required=True, parser_class=CommandParser)

    flags = ["data", "--output_dir", "--max_turns", "--seed", "--character"]
    parser = add_command(actions, "write", commands.write_sheets, *flags)
    parser.add_argument("--system", action="append", required=True, metavar="NAME=PREDICTIONS", help="repeatable")
    parser.add_argument("--turns", type=parse_positive_int, help="the number of turns to sample (100)")
    parser.add_argument("--raters", type=parse_positive_int, help="the number of sheets to write (4)")

    parser = add_command(actions, "read", commands.read_sheets)
    parser.add_argument("directory", metavar="DIRECTORY", help="the directory that contains key.json")
    parser.add_argument("sheets", metavar="SHEET", nargs="*", help="completed sheets (DIRECTORY/rater-*.csv)")


def build_parser() -> CommandParser:
    parser = CommandParser(
        prog="lmedr", description="Train, evaluate and chat with persona-consistent dialogue models."
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True, parser_class=CommandParser)
    add_command(subparsers, "train", commands.train_model, add_help=False)
    add_evaluation_commands(subparsers)
    add_data_command(subparsers)
    add_chat_commands(subparsers)
    add_model_commands(subparsers)
    add_comparison_commands(subparsers)
    add_sheets_command(subparsers)
    return parser


def run_command(argv: Sequence[str] | None) -> None:
    namespace, remaining_arguments = build_parser().parse_known_args(argv)
    arguments = vars(namespace)
    command = arguments.pop("command")
    handler = arguments.pop("run")
    if command in TRAIN_FLAG_COMMANDS:
        arguments["train_flags"] = remaining_arguments
    elif remaining_arguments:
        raise InputError(f"unexpected {remaining_arguments[0]}; see `lmedr {command} --help`")
    select_device(arguments.pop("device", "auto"))
    if command in BATCH_COMMANDS:
        keep_freed_memory()
    handler(**arguments)
    sys.stdout.flush()


def main(argv: Sequence[str] | None = None) -> None:
    """Run a command, and report a user error or an interrupt as one line on standard error."""
    configure_logging()
    with redirect_stderr(ProgressStream(sys.stderr)), destroy_process_group_at_exit():
        try:
            run_command(argv)
        except BrokenPipeError:  # The reader closed standard output, as in `lmedr data FILE --dump | head`.
            silence_stream(sys.stdout)
        except (InputError, OSError) as error:
            print("lmedr:", truncate_message(sanitize_for_terminal(str(error))), file=sys.stderr)
            sys.exit(1)
        except KeyboardInterrupt as interrupt:
            print("lmedr:", str(interrupt) or "stopped", file=sys.stderr)
            sys.exit(128 + getattr(interrupt, "signal", signal.SIGINT))


def truncate_message(message: str) -> str:
    """Elide the middle of a long `message`, keeping the location at its start and the remedy at its end."""
    return message if len(message) <= MAX_ERROR_LENGTH else f"{message[:500]} ... {message[-400:]}"
