"""An external NLI classifier that labels whether a reply entails or contradicts a persona's facts."""

from collections.abc import Callable, Iterable, Sequence
from itertools import batched

import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

CONTRADICTION, NEUTRAL, ENTAILMENT = -1, 0, 1
NLI_LABELS_BY_PREFIX = {
    "entail": ENTAILMENT,
    "positive": ENTAILMENT,
    "neutral": NEUTRAL,
    "contradict": CONTRADICTION,
    "negative": CONTRADICTION,
}

SentencePair = tuple[str, str]  # (premise, hypothesis)


class NliClassifier:
    """Any three-way sequence classifier on the Hub or on disk. Its `id2label` defines the order of its classes."""

    def __init__(self, name: str, device: torch.device | str = "cpu") -> None:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        class_names = [str(class_name) for _, class_name in sorted(config.id2label.items())]
        self.class_labels = [
            label
            for class_name in class_names
            for prefix, label in NLI_LABELS_BY_PREFIX.items()
            if class_name.lower().startswith(prefix)
        ]
        if sorted(self.class_labels) != [CONTRADICTION, NEUTRAL, ENTAILMENT] or len(class_names) != 3:
            raise ValueError(
                f"an NLI classifier's id2label must name entailment, neutral and contradiction, not {class_names}"
            )
        self.tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model = AutoModelForSequenceClassification.from_pretrained(name, trust_remote_code=False, use_kernels=False)
        self.model = model.to(device).eval()

    @torch.no_grad()
    def classify_pairs(self, pairs: Sequence[SentencePair]) -> list[int]:
        """Return the NLI label (+1, 0 or -1) of each pair, computed in one batch."""
        inputs = self.tokenizer(
            [premise for premise, _ in pairs],
            [hypothesis for _, hypothesis in pairs],
            padding=True,
            pad_to_multiple_of=8,
            truncation=True,
            max_length=min(self.tokenizer.model_max_length, 512) // 8 * 8,
            split_special_tokens=True,
            return_tensors="pt",
        )
        class_indices = self.model(**inputs.to(self.model.device)).logits.argmax(-1)
        return [self.class_labels[index] for index in class_indices.tolist()]

    def predict_nli_labels(
        self,
        replies: Sequence[str],
        personas: Sequence[Sequence[str]],
        batch_size: int = 64,
        progress: Callable[[Sequence[Sequence[SentencePair]]], Iterable[Sequence[SentencePair]]] = iter,
    ) -> list[list[int]]:
        """Return, for each reply, the NLI label of each fact of its persona.

        The reply is the premise, as in Dialogue NLI. `progress` wraps the list of batches, as `tqdm` does.
        """
        pairs_by_reply = [[(reply, fact) for fact in facts] for reply, facts in zip(replies, personas, strict=True)]
        unique_pairs = {pair for pairs in pairs_by_reply for pair in pairs}
        sorted_pairs = sorted(unique_pairs, key=lambda pair: (len(pair[0] + pair[1]), pair))
        labels: dict[SentencePair, int] = {}
        for batch in progress(list(batched(sorted_pairs, batch_size))):
            labels.update(zip(batch, self.classify_pairs(batch), strict=True))
        return [[labels[pair] for pair in pairs] for pairs in pairs_by_reply]
