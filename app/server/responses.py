"""Response bodies in the format of OpenAI's Responses API: one response, or its server-sent events."""

import time
import uuid
from collections.abc import AsyncIterator
from itertools import count
from typing import Any

from .completions import format_event
from .errors import ApiError
from .inference import Choice
from .schemas import ResponsesRequest
from .streaming import ReplyStream

EMPTY_PART = {"type": "output_text", "text": "", "annotations": [], "logprobs": []}


class ResponseBuilder:
    """The response to `request`, which has the same ids before and after it finishes."""

    def __init__(self, model: str, request: ResponsesRequest) -> None:
        self.initial_item = {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "status": "in_progress",
            "content": [],
        }
        self.initial_response: dict[str, Any] = {
            "id": f"resp_{uuid.uuid4().hex}",
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "instructions": request.instructions,
            "max_output_tokens": request.max_reply_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "metadata": {},
            "tools": [],
            "tool_choice": "none",
            "parallel_tool_calls": False,
            "output": [],
            "usage": None,
        }

    def build_response(self, choice: Choice) -> dict[str, Any]:
        is_complete = choice.finish_reason == "stop"
        status = "completed" if is_complete else "incomplete"
        part = EMPTY_PART | {"text": choice.text, "logprobs": choice.logprobs or []}
        return self.initial_response | {
            "status": status,
            "incomplete_details": None if is_complete else {"reason": "max_output_tokens"},
            "output": [self.initial_item | {"status": status, "content": [part]}],
            "usage": {
                "input_tokens": choice.prompt_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": choice.completion_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": choice.prompt_tokens + choice.completion_tokens,
            },
            **choice.extension_fields,
        }

    async def stream_response(self, stream: ReplyStream) -> AsyncIterator[str]:
        sequence_numbers = count()
        async for event_type, fields in self._iterate_events(stream):
            data = {"type": event_type, "sequence_number": next(sequence_numbers), **fields}
            yield f"event: {event_type}\n{format_event(data)}"

    async def _iterate_events(self, stream: ReplyStream) -> AsyncIterator[tuple[str, dict[str, Any]]]:
        """Yield the type and the fields of each event that builds up the response."""
        location: dict[str, Any] = {"item_id": self.initial_item["id"], "output_index": 0, "content_index": 0}
        yield "response.created", {"response": self.initial_response}
        yield "response.in_progress", {"response": self.initial_response}
        yield "response.output_item.added", {"output_index": 0, "item": self.initial_item}
        yield "response.content_part.added", location | {"part": EMPTY_PART}
        try:
            async for _, text in stream.iterate_deltas():
                yield "response.output_text.delta", location | {"delta": text, "logprobs": []}
        except ApiError as error:
            failure = {"status": "failed", "error": {"code": "server_error", "message": error.fields["message"]}}
            yield "response.failed", {"response": self.initial_response | failure}
            return
        response = self.build_response(*stream.choices)
        (item,) = response["output"]
        (part,) = item["content"]
        yield "response.output_text.done", location | {"text": part["text"], "logprobs": part["logprobs"]}
        yield "response.content_part.done", location | {"part": part}
        yield "response.output_item.done", {"output_index": 0, "item": item}
        yield f"response.{response['status']}", {"response": response}
