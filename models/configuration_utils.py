"""Config fields with metadata, from which the `lmedr train` flag, the validation and the resume check are derived."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any


@dataclass(frozen=True)
class Setting:
    """The metadata of a config field.

    Args:
        help: A complete sentence for `lmedr train --help`.
        minimum: The inclusive lower bound.
        below: The exclusive upper bound.
        choices: The allowed values.
        fixed: Whether trained weights depend on the value, so that a run that starts from them cannot change it.
        has_flag: False for a field that a run derives from its data.
    """

    default: Any
    help: str
    minimum: float | None = None
    below: float | None = None
    choices: Sequence[str] | None = None
    fixed: bool = False
    has_flag: bool = True

    def validate_value(self, name: str, value: Any) -> None:
        """Raise `ValueError` if `value` is out of bounds or not in `choices`. `None` is always valid."""
        if value is None:
            return
        if self.minimum is not None and not value >= self.minimum:
            raise ValueError(f"{name} must be at least {self.minimum}, not {value}")
        if self.below is not None and not value < self.below:
            raise ValueError(f"{name} must be below {self.below}, not {value}")
        if self.choices is not None and value not in self.choices:
            raise ValueError(f"{name} must be one of {', '.join(self.choices)}, not {value!r}")


def setting(default: Any, help: str, **options: Any) -> Any:
    """Declare a config field that is also a flag of `lmedr train`. `options` are the other arguments of `Setting`."""
    return field(default=default, metadata={"setting": Setting(default, help, **options)})


def get_declared_settings(config_class: type) -> dict[str, Setting]:
    """Return every `Setting` that the dataclass `config_class` declares or inherits, by field name."""
    return {entry.name: entry.metadata["setting"] for entry in fields(config_class) if "setting" in entry.metadata}


def validate_settings(config: object) -> None:
    """Validate the value of each `setting` field of `config`."""
    for name, metadata in get_declared_settings(type(config)).items():
        metadata.validate_value(name, getattr(config, name))
