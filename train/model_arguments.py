"""Model arguments of `lmedr train`: the source model, its class, and overrides of its config's `setting` fields."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..errors import InputError
from ..families import FAMILIES, Family, get_family
from ..models.configuration_utils import get_declared_settings, setting
from ..models.modeling_utils import HubModel, get_class_reference
from ..runtime.classes import hash_source_code, validate_model_class
from ..runtime.loading import is_dialogue_model, load_config_dict, resolve_model_class

VARIANT_NAMES = list(dict.fromkeys(name for family in FAMILIES.values() for name in family.variants))


@dataclass
class ModelArguments:
    """The model flags of a run.

    Args:
        subclass: The class to train, if it is neither the source model's class nor its family's.
        flag_values: The config and initialization flags that were passed. The others keep the source model's values.
        recipe_keys: The names of the flags that the recipe sets and the command line does not.
    """

    model_name_or_path: str = setting(
        "facebook/bart-base", "BART for LMEDR, BERT for RoRePo, or a model of either family to continue training."
    )
    variant: str | None = setting(None, "A row of the paper's ablation tables.", choices=VARIANT_NAMES)
    max_history: int | None = setting(
        None, "Number of queries in the input, including the latest. Defaults to 7 for a new model.", minimum=1
    )
    trust_remote_code: bool = setting(False, "Allow a saved subclass to run its own code.")
    subclass: type[HubModel] | None = None
    flag_values: dict[str, Any] = field(default_factory=dict)
    recipe_keys: set[str] = field(default_factory=set)

    @cached_property
    def family(self) -> Family:
        return get_family(self.model_name_or_path)

    @cached_property
    def source_config(self) -> dict[str, Any]:
        """The `config.json` of `model_name_or_path`."""
        return load_config_dict(self.model_name_or_path)

    @property
    def is_continuation(self) -> bool:
        """Whether `model_name_or_path` is a dialogue model rather than a backbone."""
        return is_dialogue_model(self.source_config)

    @cached_property
    def model_class(self) -> type[HubModel]:
        if self.subclass is not None:
            validate_model_class(self.subclass)
            if not issubclass(self.subclass, self.family.model_class):
                raise InputError(
                    f"{self.subclass.__name__} is not a subclass of {self.family.title}, the family of "
                    f"{self.model_name_or_path}; pass another --model_name_or_path"
                )
            if (model_type := self.subclass.config_class.model_type) != self.family.name:
                raise InputError(
                    f"the config of {self.subclass.__name__} has model_type={model_type!r}, which selects the model "
                    f"family; leave it {self.family.name!r}"
                )
            return self.subclass
        if self.is_continuation:
            return resolve_model_class(self.model_name_or_path, self.trust_remote_code)
        return self.family.model_class

    def get_initialization_flags(self) -> dict[str, Any]:
        """Return the `flag_values` that only affect how a new model is initialized."""
        declarations = get_declared_settings(self.family.initialization_options_class)
        return {name: value for name, value in self.flag_values.items() if name in declarations}

    def get_config_overrides(self) -> dict[str, Any]:
        """Return the config fields that the flags and `variant` set. Raise an `InputError` if one does not apply."""
        initialization_flags = self.get_initialization_flags()
        declarations = get_declared_settings(self.model_class.config_class)
        overrides = {name: value for name, value in self.flag_values.items() if name not in initialization_flags}
        inapplicable_flags = [f"--{name}" for name in overrides if name not in declarations]
        variant = self.variant or "full"
        if variant not in self.family.variants:
            inapplicable_flags.append(f"--variant {variant}")
        if inapplicable_flags:
            raise InputError(
                f"{inapplicable_flags[0]} does not apply to the {self.family.name} model initialized from "
                f"{self.model_name_or_path}; remove it, or pass another --model_name_or_path"
            )
        if self.is_continuation and (explicit_names := initialization_flags.keys() - self.recipe_keys):
            raise InputError(
                f"--{min(explicit_names)} only initializes a new model, and this run continues "
                f"{self.model_name_or_path}; remove it"
            )
        for name, value in self.family.variants[variant].settings.items():
            if overrides.setdefault(name, value) != value:
                raise InputError(f"--variant {variant} sets {name}={value}; remove --{name}")
        if self.is_continuation and self.variant:  # The source model may lack a component that the variant assumes.
            ablated_names = {name for other in self.family.variants.values() for name in other.settings}
            overrides = {name: declarations[name].default for name in ablated_names} | overrides
        return overrides

    def validate_family_support(self, flag_values: Mapping[str, Any]) -> None:
        """Raise an `InputError` if `flag_values` enables a data or Trainer flag that the family does not support."""
        for name in self.family.unsupported_flags:
            if flag_values.get(name) not in (None, False):
                raise InputError(f"--{name} does not apply to {self.family.title}; remove --{name}")

    def describe_ignored_flags(self) -> list[str]:
        """Return a log message for each recipe key that this run ignores."""
        ignored_flags = self.get_initialization_flags() if self.is_continuation else {}
        return [f"ignoring the recipe's {name}, which only initializes a new model" for name in ignored_flags]

    def get_fingerprint_values(self) -> dict[str, Any]:
        """Return the model's part of the `RunFingerprint`. A flag that was not passed is `None`."""
        names = [
            *get_declared_settings(self.model_class.config_class),
            *get_declared_settings(self.family.initialization_options_class),
        ]
        subclass_id = None
        if self.model_class.is_subclass():
            subclass_id = f"{get_class_reference(self.model_class)} with source {hash_source_code([self.model_class])}"
        model_values = {"variant": self.variant, "max_history": self.max_history, "model_class": subclass_id}
        return model_values | {name: self.flag_values.get(name) for name in names}
