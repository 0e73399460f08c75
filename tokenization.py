"""The public LMEDR tokenizer class. Its source is in `models/`."""

from .models.tokenization import LmedrTokenizer

__all__ = ["LmedrTokenizer"]
