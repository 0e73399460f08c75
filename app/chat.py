"""Chat in the terminal, or through a pipe."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from transformers import set_seed

from ..corpora.character_cards import CharacterProfile
from ..corpora.files import MAX_MESSAGE_LENGTH, sanitize_for_terminal
from ..errors import InputError
from ..evaluate_scripts.protocols import get_display_name
from ..models.generation import TextCallback
from ..models.nli_classifier import NliClassifier
from ..models.pipeline_lmedr import PersonaChatPipeline
from ..models.retrieval import RetrievedContext, StepCallback, ignore_step
from ..models.tokenization_utils import Conversation, build_system_message
from ..runtime.loading import load_nli_classifier, validate_rerank_classifier
from ..runtime.shared_base import load_pipelines
from .truncation import clip_context, encode_context

TRUNCATION_NOTICES = {
    "persona": "The persona was truncated",
    "history": "Earlier messages were truncated",
    "message": "Your message was truncated",
}


@contextmanager
def translate_value_errors() -> Iterator[None]:
    """Re-raise the model's rejection of a message or an option as an `InputError`."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


class Character:
    """A model with its persona and decoding options. It stores no conversation, so that clients can share it."""

    def __init__(
        self,
        pipeline: PersonaChatPipeline,
        profile: CharacterProfile | None = None,
        decoding: str | None = None,
        classifier: NliClassifier | None = None,
        recall: bool | None = None,
        check: bool | None = None,
    ) -> None:
        """Create a character. An option that is `None` defaults to the model's setting.

        Args:
            pipeline: The loaded model.
            profile: The persona and greeting. It replaces the model's saved persona if it has any facts.
            decoding: `"beam"` or `"rerank"`.
            classifier: An NLI classifier that rejects candidates which contradict the persona.
            recall: Whether to retrieve only the relevant facts and utterances.
            check: Whether to use the model's contradiction classifier.
        """
        settings = pipeline.reply_generator.decoding_config
        if profile is None or not profile.facts:
            profile = CharacterProfile(
                (settings.persona or "").splitlines(), [settings.greeting] if settings.greeting else []
            )
        self.pipeline = pipeline
        self.facts = profile.facts
        self.greetings = profile.greetings[:1]
        self.options: dict[str, Any] = {"decoding": decoding or settings.chat_decoding, "judge": classifier}
        self.options |= {name: value for name, value in {"recall": recall, "check": check}.items() if value is not None}

    def build_context(
        self, messages: Conversation, after_step: StepCallback = ignore_step, max_statements: int | None = None
    ) -> RetrievedContext:
        """Build the model's context for `messages`, without the text that is far beyond its input length."""
        recall = self.options.get("recall")
        context = self.pipeline.reply_generator.build_context(messages, recall, after_step, max_statements)
        return clip_context(context, self.pipeline.tokenizer.model_max_length)

    def generate_reply(self, history: Sequence[dict[str, str]], on_text: TextCallback | None = None) -> dict[str, Any]:
        """Generate the reply that follows `history`, and return the pipeline's result."""
        messages = [build_system_message(self.facts), *history]
        with translate_value_errors():
            return self.pipeline(messages, on_text=on_text, **self.options)[0]

    def warm_up_model(self) -> None:
        """Generate one reply, so that downloads, lazy initialization and errors precede the first request."""
        if self.options.get("recall", self.pipeline.reply_generator.decoding_config.use_recall):
            self.pipeline.reply_generator.sentence_encoder(["Hello."])
        self.generate_reply([{"role": "user", "content": "Hello."}])


def load_characters(
    models: Sequence[str],
    profile: CharacterProfile | None = None,
    decoding: str | None = None,
    rerank_judge: str | None = None,
    recall: bool | None = None,
    check: bool | None = None,
    seed: int | None = None,
    trust_remote_code: bool = False,
) -> dict[str, Character]:
    """Load each of `models` as a `Character`, keyed by its Hub name or directory name."""
    validate_rerank_classifier(rerank_judge, decoding or "rerank")
    names = [get_display_name(model) for model in models]
    if duplicate_names := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two models are named {duplicate_names[0]}; rename the directory of one")
    classifier = load_nli_classifier(rerank_judge) if rerank_judge else None
    characters = [
        Character(pipeline, profile, decoding, classifier, recall, check)
        for pipeline in load_pipelines(models, trust_remote_code)
    ]
    if seed is not None:
        set_seed(seed)
    return dict(zip(names, characters, strict=True))


def print_truncation_notices(character: Character, history: Conversation) -> None:
    """Print a line to standard error for each part of the input that the model does not read in full."""
    tokenizer = character.pipeline.tokenizer
    with translate_value_errors():
        context = character.build_context([build_system_message(character.facts), *history])
    for part in encode_context(tokenizer, context).truncated_parts:
        print(f"{TRUNCATION_NOTICES[part]}: the model reads {tokenizer.length_limit_description}.", file=sys.stderr)


def print_reply(character: Character, history: Sequence[dict[str, str]], prefix: str) -> dict[str, Any]:
    """Print a line with `prefix` and the reply, word by word if it can be streamed. Return the pipeline's result."""
    printed_length = 0

    def print_new_text(_: int, text: str) -> None:
        nonlocal printed_length
        line = prefix + sanitize_for_terminal(text)
        print(line[printed_length:], end="", flush=True)
        printed_length = len(line)

    result = character.generate_reply(history, print_new_text)
    print_new_text(0, result["generated_text"][-1]["content"])
    print(flush=True)
    return result


def run_chat_loop(character: Character, show_recalled: bool = False) -> None:
    """Print one reply for each line of standard input.

    An empty line lets the character speak without a query. In a terminal, the character's greeting is printed first.
    """
    is_interactive = sys.stdin.isatty()
    if is_interactive:
        print(
            "Type a message, or Enter to let the bot speak. /reset clears the history; Ctrl-D exits.", file=sys.stderr
        )
    history = [{"role": "assistant", "content": greeting} for greeting in character.greetings if is_interactive]
    for greeting in history:
        print(f"bot> {sanitize_for_terminal(greeting['content'])}")
    has_explained_retrieval = character.pipeline.reply_generator.decoding_config.use_recall
    while True:
        if is_interactive:
            print("you> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.buffer.readline(4 * MAX_MESSAGE_LENGTH + 4).decode("utf-8-sig", "replace")):
            break
        if is_interactive and line.strip() == "/reset":
            history.clear()
            continue
        history.append({"role": "user", "content": line.strip()})
        with warnings.catch_warnings():  # Python shows the tokenizer's warning only once.
            warnings.filterwarnings("ignore", "an input is truncated")
            print_truncation_notices(character, history)
            result = print_reply(character, history, "bot> " if is_interactive else "")
        history.append(result["generated_text"][-1])
        for item in result.get("recalled", []) if show_recalled else []:
            print(f"     [{item['source']}] {sanitize_for_terminal(item['text'])}", file=sys.stderr)
        if "recalled" in result and not has_explained_retrieval:
            has_explained_retrieval = True
            print("The model retrieves the facts relevant to each reply; --show_recalled lists them.", file=sys.stderr)
    if is_interactive:
        print(file=sys.stderr)
