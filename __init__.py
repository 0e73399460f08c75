"""Persona-consistent dialogue models. The public names are imported lazily, so `import lmedr` needs no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .models.configuration_lmedr import LmedrConfig as LmedrConfig
    from .models.configuration_rorepo import RorepoConfig as RorepoConfig
    from .models.configuration_utils import setting as setting
    from .models.modeling_lmedr import LmedrForConditionalGeneration as LmedrForConditionalGeneration
    from .models.modeling_lmedr import LmedrMemory as LmedrMemory
    from .models.modeling_rorepo import RorepoForConditionalGeneration as RorepoForConditionalGeneration
    from .models.pipeline_lmedr import PersonaChatPipeline as PersonaChatPipeline
    from .models.text_style import TextStyle as TextStyle
    from .models.tokenization import LmedrTokenizer as LmedrTokenizer
    from .models.tokenization_rorepo import RorepoTokenizer as RorepoTokenizer
    from .runtime.pipelines import pipeline as pipeline
    from .train.run import train_model as train_model

__version__ = "0.1.0"

_MODULE_BY_NAME = {
    "LmedrConfig": "models.configuration_lmedr",
    "LmedrForConditionalGeneration": "models.modeling_lmedr",
    "LmedrMemory": "models.modeling_lmedr",
    "LmedrTokenizer": "models.tokenization",
    "PersonaChatPipeline": "models.pipeline_lmedr",
    "RorepoConfig": "models.configuration_rorepo",
    "RorepoForConditionalGeneration": "models.modeling_rorepo",
    "RorepoTokenizer": "models.tokenization_rorepo",
    "TextStyle": "models.text_style",
    "pipeline": "runtime.pipelines",
    "setting": "models.configuration_utils",
    "train_model": "train.run",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULE_BY_NAME[name]}", __name__), name)
