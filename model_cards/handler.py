"""A Hugging Face custom handler for the model in this directory.

A request is `{"inputs": messages, "parameters": {"max_new_tokens": 30}}`, or has a list of conversations as `inputs`.
"""

from typing import Any

from transformers import pipeline

# The parameters that a request may set. `judge` is excluded, since it would let a request load any model.
# A parameter with integer bounds accepts only integers.
PARAMETER_RANGES: dict[str, tuple[float, float]] = {
    "max_new_tokens": (1, 200),
    "num_beams": (1, 8),
    "num_candidates": (1, 32),
    "num_return_sequences": (1, 8),
    "no_repeat_ngram_size": (0, 10),
    "repetition_penalty": (0.1, 10.0),
    "temperature": (0.01, 10.0),
    "top_k": (0, 1000),
    "top_p": (0.0, 1.0),
}
OTHER_PARAMETERS = {
    "candidates",
    "check",
    "decoding",
    "do_sample",
    "recall",
    "return_memory",
    "return_rejected",
    "tidy",
}
MAX_ITEMS = 256  # The maximum length of `inputs` (messages or conversations) and of `candidates`.


class EndpointHandler:
    """A callable that validates a request and passes it to the `persona-chat` pipeline of the model at `path`."""

    def __init__(self, path: str = "") -> None:
        self.chat = pipeline("persona-chat", model=path or ".", trust_remote_code=True)

    def __call__(self, data: dict[str, Any]) -> list[Any]:
        inputs = data.get("inputs")
        parameters = data.get("parameters") or {}
        if not isinstance(inputs, str | list) or not isinstance(parameters, dict):
            raise ValueError('a request must have the form {"inputs": messages, "parameters": {...}}')
        for name, value in parameters.items():
            if name in PARAMETER_RANGES:
                minimum, maximum = PARAMETER_RANGES[name]
                if not isinstance(value, int | float) or not minimum <= value <= maximum:
                    raise ValueError(f"{name} must be a number from {minimum} to {maximum}")
                if isinstance(minimum, int) and value % 1:
                    raise ValueError(f"{name} must be an integer")
                parameters = parameters | {name: type(minimum)(value)}  # JSON does not distinguish 2 from 2.0.
            elif name not in OTHER_PARAMETERS:
                valid_names = ", ".join(sorted([*PARAMETER_RANGES, *OTHER_PARAMETERS]))
                raise ValueError(f"unknown parameter {name!r}; valid parameters are {valid_names}")
        if any(isinstance(items, list) and len(items) > MAX_ITEMS for items in (inputs, parameters.get("candidates"))):
            raise ValueError(f"inputs and candidates may have at most {MAX_ITEMS} items each")
        return self.chat(inputs, **parameters)
