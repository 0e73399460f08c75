"""Build a model card from a run's results and the model's own replies."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData

from ..models.modeling_utils import HubModel
from ..models.pipeline_lmedr import PersonaChatPipeline
from ..models.tokenization_utils import DialogueTokenizer, build_system_message

# Fixed examples, since a card must not publish the training data.
EXAMPLE_PERSONA = ("I keep three goats.", "I work nights at a bakery.")
EXAMPLE_QUERIES = {"Work": "Hi! What do you do for a living?", "Pets": "Do you have any pets?"}
# The metadata that makes an ONNX export a static Space too. With these headers, WebAssembly can use several threads.
SPACE_METADATA = {
    "sdk": "static",
    "custom_headers": {"cross-origin-embedder-policy": "require-corp", "cross-origin-opener-policy": "same-origin"},
}
METRIC_TITLES = {"ppl": "Perplexity", "hits_at_1": "Hits@1", "f1": "F1", "dist_2": "Dist-2"}


@dataclass
class CardText:
    """The family-specific text of a model card. `summary` and `base_model_phrase` are parts of its first sentence."""

    summary: str
    base_model_phrase: str
    tag: str
    has_persona: bool


@dataclass
class OnnxCardText:
    """What the card of an ONNX export says of it. `omitted_features` are those of its source model that it lacks."""

    is_quantized: bool
    space_id: str | None
    omitted_features: list[str]


@dataclass
class Provenance:
    """The origin of a model's weights. The fields are the keys of `provenance.json`.

    Args:
        name: The model's Hub name, or the name of its directory.
        base_model: The Hub name of the initial model, or `None` for a local one, whose path is private.
        origin: Sentences on how the weights were produced.
        data: One credit for each dataset.
        given_candidates: Whether Hits@1 used the dataset's own candidates, and not sampled distractors.
        is_held_out: Whether no evaluation turn is also a training turn.
        eval_dataset: The `dataset_` arguments of `EvalResult`, or `None` if the evaluation data is not on the Hub.
    """

    name: str
    base_model: str | None
    origin: str
    data: list[str]
    settings: dict[str, Any] = field(default_factory=dict)
    results: dict[str, float] = field(default_factory=dict)
    given_candidates: bool = False
    is_held_out: bool = True
    eval_dataset: dict[str, Any] | None = None


def escape_markdown(value: object) -> str:
    """Format `value` as one line that Markdown renders literally."""
    return re.sub(r"[\\`*_\[\]<>|#!&~$]", r"\\\g<0>", " ".join(str(value).split()))


def build_model_card(
    model: HubModel,
    tokenizer: DialogueTokenizer,
    family_text: CardText,
    provenance: Provenance,
    is_adapter: bool = False,
    onnx_text: OnnxCardText | None = None,
) -> ModelCard:
    """Render `template.md`, with the replies of `model` to `EXAMPLE_QUERIES`.

    The card of an ONNX export has no replies and no `model-index`, since the export may reply differently.
    """
    chat = PersonaChatPipeline(model, tokenizer, device=model.device)
    examples: list[dict[str, Any]] = []
    for title, query in EXAMPLE_QUERIES.items():
        messages = [build_system_message(EXAMPLE_PERSONA)] if family_text.has_persona else []
        messages.append({"role": "user", "content": query})
        examples.append({"example_title": title, "messages": messages})
        if onnx_text is None:
            examples[-1]["output"] = {"text": chat(messages)[0]["generated_text"][-1]["content"]}
    results = {key: round(provenance.results[key], 2) for key in METRIC_TITLES if key in provenance.results}
    titles = METRIC_TITLES | {"ppl": f"Perplexity of a {tokenizer.token_name}"}
    eval_results = []
    if (dataset := provenance.eval_dataset) and provenance.is_held_out:  # `model-index` requires a Hub dataset ID.
        eval_results = [
            EvalResult("text-generation", metric_type=key, metric_value=value, metric_name=titles[key], **dataset)
            for key, value in results.items()
        ]
    # Omit `pipeline_tag`, from which the Hub would build a snippet for a pipeline that rejects this model.
    tags = ["lmedr", "conversational", family_text.tag]
    metadata: dict[str, Any] = {"library_name": "transformers.js", "tags": [*tags, "onnx"], **SPACE_METADATA}
    if onnx_text is None:
        metadata = {"library_name": "transformers", "tags": [*tags, "custom_code"]}
        metadata |= {"eval_results": eval_results or None, "widget": examples}
    card_data = ModelCardData(base_model=provenance.base_model, model_name=provenance.name, **metadata)
    return ModelCard.from_template(
        card_data,
        template_path=str(Path(__file__).with_name("template.md")),
        provenance=provenance,
        escape_markdown=escape_markdown,
        quote_string=json.dumps,
        examples=examples,
        results={titles[key]: value for key, value in results.items()},
        family_text=family_text,
        is_adapter=is_adapter,
        onnx_text=onnx_text,
        has_default_persona=bool(chat.reply_generator.decoding_config.persona),
        subclass_name=type(model).__name__ if model.is_subclass() else None,
        ppl_bound=model.ppl_bound,
        tokenizer=tokenizer,
        parameter_count=f"{model.num_parameters():,}",
    )
