"""The public LMEDR config class. Its source is in `models/`."""

from .models.configuration_lmedr import LmedrConfig

__all__ = ["LmedrConfig"]
