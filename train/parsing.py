"""Parse a recipe and command-line flags into a run's arguments. Flags override the recipe."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn, get_args

import yaml
from transformers import HfArgumentParser
from transformers.hf_argparser import string_to_bool

from ..corpora.files import read_lines
from ..errors import InputError
from ..families import FAMILIES
from ..models.configuration_utils import Setting, get_declared_settings
from ..models.modeling_utils import HubModel
from ..runtime.classes import import_class_from_file, validate_model_class
from .arguments import DataArguments, RunArguments, TwoStageArguments, validate_flags
from .model_arguments import ModelArguments

RECIPE_DIRECTORY = Path(__file__).parent / "recipes"
CODE_EXECUTION_FLAGS = ("model_class", "trust_remote_code")
# As with Trainer's boolean flags, a flag without a value means true.
BOOLEAN_OPTIONS: dict[str, Any] = {"type": string_to_bool, "nargs": "?", "const": True, "metavar": "BOOL"}
# The config keys of a source model that select each recipe for fine-tuning on a character.
CHARACTER_RECIPE_KEYS = {
    "personachat-character": ("adapter", "use_recall", "use_check_head"),
    "character": ("adapter", "mark_last_query"),
}


class TrainArgumentParser(HfArgumentParser):
    """An `HfArgumentParser` that accepts `setting` fields, and raises `InputError` instead of exiting."""

    def add_argument(self, *names: str, setting: Setting | None = None, **options: Any) -> argparse.Action:
        """Add a flag. `HfArgumentParser` passes a field's metadata as keyword arguments, which includes `setting`."""
        return super().add_argument(*names, **options, **(get_help_options(setting) if setting else {}))

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `lmedr train --help`")


def get_help_options(declaration: Setting) -> dict[str, Any]:
    """Return the `help` and `choices` arguments of `add_argument` for a `setting`."""
    default = str(declaration.default).lower() if isinstance(declaration.default, bool) else declaration.default
    help_text = declaration.help if default is None else f"{declaration.help} Defaults to {default}."
    options: dict[str, Any] = {"help": help_text.replace("%", "%%")}
    return options if declaration.choices is None else options | {"choices": declaration.choices}


def add_setting_flag(group: argparse._ArgumentGroup, owner: type, name: str) -> None:
    """Add the flag of the `setting` field `name` of the dataclass `owner`. Its value is `None` if it is not passed."""
    annotation = next(entry.type for entry in fields(owner) if entry.name == name)
    value_type = (get_args(annotation) or [annotation])[0]  # `int | None` is parsed as `int`.
    type_options = BOOLEAN_OPTIONS if value_type is bool else {"type": value_type}
    group.add_argument(f"--{name}", **type_options, **get_help_options(get_declared_settings(owner)[name]))


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that determine the model class, and therefore which config flags exist."""
    group = parser.add_argument_group("model")
    for name in get_declared_settings(ModelArguments):
        add_setting_flag(group, ModelArguments, name)
    group.add_argument("--model_class", metavar="FILE.py:CLASS", help="A subclass to train instead of the stock class.")


def add_config_flags(parser: argparse.ArgumentParser, subclass: type[HubModel] | None) -> dict[str, Setting]:
    """Add a flag for each `setting` of every family and of `subclass`, and return the declarations by name."""
    sections = [
        (family.title, [family.model_class.config_class, family.initialization_options_class])
        for family in FAMILIES.values()
    ]
    if subclass is not None:
        sections.append((subclass.__name__, [subclass.config_class]))
    declarations: dict[str, Setting] = {}
    for title, owners in sections:
        group = parser.add_argument_group(title, "An omitted flag keeps the value of --model_name_or_path.")
        for owner in owners:
            for name, declaration in get_declared_settings(owner).items():
                if name not in declarations and declaration.has_flag:
                    declarations[name] = declaration
                    add_setting_flag(group, owner, name)
    return declarations


def list_recipes() -> list[str]:
    return sorted(path.stem for path in RECIPE_DIRECTORY.glob("*.yaml"))


def read_recipe(recipe: str) -> dict[str, str]:
    """Read a bundled recipe or a YAML file. The values stay strings, so that they are validated like flags."""
    path = RECIPE_DIRECTORY / f"{recipe}.yaml" if recipe in list_recipes() else Path(recipe)
    if not path.is_file():
        raise InputError(f"{recipe}: no such recipe or file; the bundled recipes are {', '.join(list_recipes())}")
    try:
        entries = yaml.load("".join(read_lines(path)), yaml.BaseLoader)  # It constructs only str, list and dict.
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML ({' '.join(str(error).split())})") from None
    if not isinstance(entries, dict):
        raise InputError(f"{path}: a recipe must be a mapping of `flag: value` lines")
    for name, value in entries.items():
        if name.replace("-", "_").partition("=")[0] in CODE_EXECUTION_FLAGS:
            raise InputError(f"{path}: a recipe cannot ask to run code; pass --{name} on the command line")
        if not isinstance(value, str):
            raise InputError(f"{path}: {name} takes a single value; write it as on the command line")
    # Expand `~/`, as a shell would in a flag.
    return {name: os.path.expanduser(value) for name, value in entries.items() if value not in ("", "null", "~")}


def parse_model_flags(flags: Sequence[str], subclass: type[HubModel] | None) -> ModelArguments:
    """Parse the flags of `add_model_flags`, and ignore all others."""
    parser = TrainArgumentParser(add_help=False, allow_abbrev=False)
    add_model_flags(parser)
    namespace, _ = parser.parse_known_args(flags)
    flag_values = {name: value for name, value in vars(namespace).items() if value is not None}
    if "model_class" in flag_values:
        subclass = import_class_from_file(flag_values.pop("model_class"))
    if subclass is not None:
        validate_model_class(subclass)
    return ModelArguments(**flag_values, subclass=subclass)


def find_character_recipe(flags: Sequence[str]) -> str | None:
    """Return the recipe for fine-tuning the adapter that `flags` continue, if it is like one of the bundled ones."""
    model_args = parse_model_flags(flags, None)
    is_default_backbone = model_args.model_name_or_path == ModelArguments.model_name_or_path
    if is_default_backbone or any("--lora_rank" in flag for flag in flags):
        return None
    try:
        config = model_args.source_config
    except InputError:  # It is raised again when the run loads the model.
        return None
    return next((name for name, keys in CHARACTER_RECIPE_KEYS.items() if all(map(config.get, keys))), None)


def parse_train_arguments(argv: Sequence[str], subclass: type[HubModel] | None = None) -> RunArguments:
    """Parse `argv`, the arguments after `lmedr train`: an optional recipe, then flags."""
    has_recipe = bool(argv) and not argv[0].startswith("-")
    command_flags = list(argv[has_recipe:])
    recipe_name = argv[0] if has_recipe else find_character_recipe(argv)
    recipe = {} if recipe_name is None else read_recipe(recipe_name)
    flags = [f"--{name}={value}" for name, value in recipe.items()] + command_flags
    model_args = parse_model_flags(flags, subclass)
    model_args.recipe_keys = recipe.keys() - {flag.lstrip("-").partition("=")[0] for flag in command_flags}

    parser = TrainArgumentParser(
        (DataArguments, TwoStageArguments),
        prog="lmedr train",
        usage="lmedr train [RECIPE] [flags]",
        description=f"RECIPE is a YAML file or one of: {', '.join(list_recipes())}. Flags override it.",
        epilog="--device takes auto, cpu, cuda or cuda:N, as in every command.",
        allow_abbrev=False,
        formatter_class=argparse.HelpFormatter,
    )
    add_model_flags(parser)
    # A saved subclass also declares flags, but its code runs only with --trust_remote_code.
    flag_owner = model_args.model_class if model_args.trust_remote_code else model_args.subclass
    declarations = add_config_flags(parser, flag_owner)
    if unknown_keys := recipe.keys() - {action.dest for action in parser._actions}:
        raise InputError(f"{argv[0]}: unknown setting {min(unknown_keys)!r}; see `lmedr train --help`")
    try:
        data_args, training_args, namespace, unknown_flags = parser.parse_args_into_dataclasses(
            flags, return_remaining_strings=True, look_for_args_file=False
        )
        for name, value in vars(namespace).items():
            if name in declarations and value is not None:
                declarations[name].validate_value(f"--{name}", value)
                model_args.flag_values[name] = value
        validate_flags(model_args)
    except ValueError as error:
        parser.error(" ".join(str(error).split()))
    if unknown_flags:
        parser.error(f"unknown flag {unknown_flags[0]}")
    return RunArguments(model_args, data_args, training_args)
