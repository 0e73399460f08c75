"""The entry point of `python -m lmedr.app COMMAND`, for launchers that take a module."""

from .cli import main

main()
