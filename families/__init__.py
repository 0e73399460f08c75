"""The model families. Shared code calls the methods of a `Family`, and never branches on which one it has."""

from ..errors import InputError
from ..runtime.loading import load_config_dict
from .family import Family
from .lmedr import LmedrFamily
from .rorepo import RorepoFamily

FAMILIES: dict[str, Family] = {"lmedr": LmedrFamily(), "rorepo": RorepoFamily()}


def get_family(model_name: str) -> Family:
    """Return the family of a saved model, or the family whose new models are initialized from that backbone."""
    model_type = load_config_dict(model_name)["model_type"]
    for family in FAMILIES.values():
        if model_type in (family.name, family.backbone):
            return family
    choices = ", or ".join(f"{family.backbone.upper()} or {family.title}" for family in FAMILIES.values())
    raise InputError(f"{model_name} is a {model_type} model; pass {choices}")
