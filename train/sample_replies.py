"""Log a finished model's replies to a few diverse prompts, and warn if they are degenerate."""

import logging
from collections import Counter
from collections.abc import Sequence

from ..corpora.files import sanitize_for_terminal
from ..models.generation import ReplyGenerator
from ..models.modeling_utils import HubModel
from ..models.reranking import count_words, get_word_set
from ..models.tokenization_utils import DialogueTokenizer
from ..runtime.hardware import optimize_for_latency

logger = logging.getLogger(__name__)

PROMPTS = ["Hello! Who are you?", "What do you do all day?", "I have lost my way.", "Nice weather.", "Goodbye."]


def log_sample_replies(model: HubModel, tokenizer: DialogueTokenizer) -> None:
    """Reply to `PROMPTS` as chat does, with the saved persona. This converts `model` to chat's precision in place."""
    generator = ReplyGenerator(optimize_for_latency(model), tokenizer)
    conversations = [[{"role": "user", "content": prompt}] for prompt in PROMPTS]
    replies = [
        generator.format_reply(reply)
        for (reply,) in generator.generate_replies(conversations, generator.decoding_config.chat_decoding)
    ]
    for prompt, reply in zip(PROMPTS, replies, strict=True):
        logger.info("    %s  ->  %s", prompt, sanitize_for_terminal(reply))
    if reason := detect_reply_collapse(replies):
        logger.warning(
            "warning: the replies have collapsed: %s. Train on more diverse dialogues, or lower --learning_rate or "
            "--num_train_epochs",
            reason,
        )


def detect_reply_collapse(replies: Sequence[str]) -> str | None:
    """Return the reason why `replies` are degenerate, or `None` if they are not."""
    counts_per_reply = [count_words(reply) for reply in replies]
    if not all(counts_per_reply):
        return "one contains no words"
    if any(max(counts.values()) >= max(3, counts.total() / 2) for counts in counts_per_reply):
        return "one repeats a single word"
    if max(Counter(map(get_word_set, replies)).values()) > len(replies) / 2:
        return "most are identical for different prompts"
    return None
