"""The bodies of requests to `/v1/chat/completions` and `/v1/responses`."""

import re
import secrets
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from .errors import ApiError

MAX_MESSAGES = 2000
MAX_CHOICES = 8
MAX_CANDIDATES = 64
MAX_CANDIDATE_LENGTH = 1000  # Characters.
MAX_TOP_LOGPROBS = 20
RANDOM_SEED = -1  # The value with which front ends request a random seed.
SAMPLING_FIELDS = (
    *("temperature", "top_p", "top_k", "min_p"),
    *("repetition_penalty", "frequency_penalty", "presence_penalty"),
)
# The only values that are accepted. Ignoring another would change the kind of response that the client expects.
SUPPORTED_VALUES: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("logit_bias", "audio", "background"), ()),
    **dict.fromkeys(("tool_choice", "function_call"), ("auto", "none")),
    "response_format": ({"type": "text"},),
}
STORED_STATE_FIELDS = ("previous_response_id", "conversation", "prompt")
TEXT_PART_TYPES = ("text", "input_text", "output_text")
# The items of another model's tool calls and reasoning, which a client resends with the history.
TOOL_ITEM_PATTERN = re.compile(r"reasoning|\w+_call(_output)?")

Candidate = Annotated[str, Field(max_length=MAX_CANDIDATE_LENGTH, pattern=r"\S")]


class ContentPart(BaseModel):
    type: str
    text: str = ""


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ContentPart] | None = None
    name: str | None = None

    @property
    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        if any(part.type not in TEXT_PART_TYPES for part in self.content):
            raise ValueError("the model reads only text; remove images, audio and files")
        return "\n".join(part.text for part in self.content)


class GenerationRequest(BaseModel):
    """The fields of both APIs: OpenAI's, the sampling fields that front ends add, `explain` and `candidates`."""

    model_config = ConfigDict(extra="allow")
    messages_field: ClassVar[str]

    model: str | None = None
    stream: bool | None = None
    stop: str | list[str] | None = None
    seed: int | None = Field(None, ge=-(2**63), lt=2**64)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=-1, le=100_000)
    min_p: float | None = Field(None, ge=0, le=1)
    repetition_penalty: float | None = Field(None, ge=0.1, le=10)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    top_logprobs: int | None = Field(None, ge=0, le=MAX_TOP_LOGPROBS)
    explain: bool | None = None
    candidates: list[Candidate] | None = Field(None, min_length=1, max_length=MAX_CANDIDATES)

    @field_validator("seed")
    @classmethod
    def resolve_random_seed(cls, seed: int | None) -> int | None:
        return secrets.randbits(63) if seed == RANDOM_SEED else seed

    @classmethod
    def parse_body(cls, body: bytes) -> Self:
        """Parse a JSON `body`, and raise an `ApiError` for an invalid or unsupported field."""
        try:
            request = cls.model_validate_json(body)
        except ValidationError as error:
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"])) or None
            raise ApiError(400, f"{location or 'the body'}: {first_error['msg']}", param=location) from None
        for name, value in request.extra_fields.items():
            if name in STORED_STATE_FIELDS:
                message = f"{name} is not supported, because the server stores nothing; send the whole conversation"
                raise ApiError(400, message, "unsupported_parameter", name)
            if name in SUPPORTED_VALUES and value not in SUPPORTED_VALUES[name]:
                raise ApiError(400, f"{name} is not supported; remove it", "unsupported_parameter", name)
        if request.candidates and request.choice_count > 1:
            raise ApiError(400, "candidates requires n=1; the choice lists the probability of each", param="n")
        return request

    @property
    def extra_fields(self) -> dict[str, Any]:
        """The unknown fields that are set."""
        return {name: value for name, value in (self.model_extra or {}).items() if value}

    @property
    def ignored_fields(self) -> list[str]:
        """The first 20 of `extra_fields` whose names are safe in a response header."""
        names = [name for name in self.extra_fields if name not in SUPPORTED_VALUES]
        return [name for name in names if re.fullmatch(r"\w{1,40}", name, re.ASCII)][:20]

    @property
    def sampling_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SAMPLING_FIELDS if getattr(self, name) is not None}

    @property
    def stop_sequences(self) -> list[str]:
        return [stop for stop in ([self.stop] if isinstance(self.stop, str) else self.stop or []) if stop]

    @property
    def choice_count(self) -> int:
        return 1

    @property
    def expects_variation(self) -> bool:
        """Whether the request asks for sampled replies without setting a sampling field."""
        return self.seed is not None or self.choice_count > 1

    @property
    def includes_logprobs(self) -> bool:
        raise NotImplementedError

    @property
    def max_reply_tokens(self) -> int | None:
        raise NotImplementedError

    def get_messages(self) -> list[Message]:
        raise NotImplementedError


def get_token_limit(*limits: int | None) -> int | None:
    """Return the first of `limits` that is positive. Front ends send 0 or -1 for no limit."""
    return next((limit for limit in limits if limit is not None and limit > 0), None)


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(GenerationRequest):
    messages_field = "messages"

    messages: list[Message] = Field(min_length=1, max_length=MAX_MESSAGES)
    stream_options: StreamOptions | None = None
    n: int | None = Field(None, ge=1, le=MAX_CHOICES)
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    logprobs: bool | None = None

    @property
    def includes_logprobs(self) -> bool:
        return bool(self.logprobs)

    @property
    def choice_count(self) -> int:
        return self.n or 1

    @property
    def max_reply_tokens(self) -> int | None:
        return get_token_limit(self.max_completion_tokens, self.max_tokens)

    def get_messages(self) -> list[Message]:
        return self.messages


def convert_input_items(items: Any) -> Any:
    """Convert a string to one user message, and a tool or reasoning item to a message with the role `tool`."""
    if isinstance(items, str):
        return [{"role": "user", "content": items}]
    if not isinstance(items, list):
        return items
    return [{"role": "tool"} if is_tool_item(item) else item for item in items]


def is_tool_item(item: Any) -> bool:
    return isinstance(item, dict) and bool(TOOL_ITEM_PATTERN.fullmatch(str(item.get("type"))))


class TextFormat(BaseModel):
    type: Literal["text"]


class TextOptions(BaseModel):
    format: TextFormat | None = None


class ResponsesRequest(GenerationRequest):
    messages_field = "input"

    input: Annotated[list[Message], BeforeValidator(convert_input_items)] = Field([], max_length=MAX_MESSAGES)
    instructions: str | None = None
    max_output_tokens: int | None = None
    text: TextOptions | None = None
    include: list[str] | None = None

    @property
    def includes_logprobs(self) -> bool:
        return "message.output_text.logprobs" in (self.include or ())

    @property
    def max_reply_tokens(self) -> int | None:
        return get_token_limit(self.max_output_tokens)

    def get_messages(self) -> list[Message]:
        if not (self.input or self.instructions):
            raise ValueError("input or instructions is required")
        instructions = [Message(role="system", content=self.instructions)] if self.instructions else []
        return [*instructions, *self.input]
