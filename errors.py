"""The exception that the commands report as one line, without a traceback."""


class InputError(Exception):
    """Invalid user input. The message is one line that names the file, the location in it and the remedy."""
