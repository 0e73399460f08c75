"""The public LMEDR model class. Its source is in `models/`, with all other code that is saved with a model."""

from .models.modeling_lmedr import LmedrForConditionalGeneration

__all__ = ["LmedrForConditionalGeneration"]
