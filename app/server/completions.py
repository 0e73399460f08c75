"""Response bodies in the format of OpenAI's chat API: one completion, or its chunks as server-sent events."""

import json
import time
import uuid
from collections.abc import AsyncIterator, Sequence
from typing import Any

from .errors import ApiError
from .inference import Choice
from .schemas import ChatRequest
from .streaming import ReplyStream


def build_envelope(object_type: str, model: str) -> dict[str, Any]:
    return {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": object_type, "created": int(time.time()), "model": model}


def count_usage(choices: Sequence[Choice]) -> dict[str, int]:
    prompt_tokens = choices[0].prompt_tokens
    completion_tokens = sum(choice.completion_tokens for choice in choices)
    return {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": completion_tokens,
        "total_tokens": prompt_tokens + completion_tokens,
    }


def get_final_fields(choice: Choice) -> dict[str, Any]:
    """Return the fields of `choice` that are known only once it has finished."""
    logprobs = None if choice.logprobs is None else {"content": choice.logprobs, "refusal": None}
    return {"finish_reason": choice.finish_reason, "logprobs": logprobs, **choice.extension_fields}


def build_completion(model: str, choices: Sequence[Choice]) -> dict[str, Any]:
    serialized_choices = [
        {
            "index": index,
            "message": {"role": "assistant", "content": choice.text, "refusal": None},
            **get_final_fields(choice),
        }
        for index, choice in enumerate(choices)
    ]
    return build_envelope("chat.completion", model) | {"choices": serialized_choices, "usage": count_usage(choices)}


async def stream_completion(model: str, request: ChatRequest, stream: ReplyStream) -> AsyncIterator[str]:
    """Yield the events of each choice's role, then those of its words, and last that of its finish reason."""
    include_usage = bool(request.stream_options and request.stream_options.include_usage)
    envelope = build_envelope("chat.completion.chunk", model) | ({"usage": None} if include_usage else {})

    def format_chunk(index: int, delta: dict[str, str], **fields: Any) -> str:
        return format_event(envelope | {"choices": [{"index": index, "delta": delta, "finish_reason": None} | fields]})

    for index in range(request.choice_count):
        yield format_chunk(index, {"role": "assistant", "content": ""})
    try:
        async for index, text in stream.iterate_deltas():
            yield format_chunk(index, {"content": text})
    except ApiError as error:
        yield format_event({"error": error.fields})
        return
    for index, choice in enumerate(stream.choices):
        yield format_chunk(index, {}, **get_final_fields(choice))
    if include_usage:
        yield format_event(envelope | {"choices": [], "usage": count_usage(stream.choices)})
    yield "data: [DONE]\n\n"


def format_event(data: dict[str, Any]) -> str:
    return f"data: {json.dumps(data)}\n\n"
