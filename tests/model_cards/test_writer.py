import json
import re

import pytest
from helpers import get_variant_settings, run_python
from huggingface_hub import ModelCard

from lmedr import PersonaChatPipeline
from lmedr.corpora import read_dialogues
from lmedr.families import FAMILIES
from lmedr.model_cards.writer import Provenance, build_model_card
from lmedr.runtime.loading import load_model
from lmedr.train.arguments import DataArguments
from lmedr.train.cards import identify_eval_dataset
from lmedr.train.checkpoints.run_directory import RunDirectory

VARIANTS = get_variant_settings("lmedr")


def test_card_reports_results_and_replies(lmedr_directory):
    card, results = (
        ModelCard.load(lmedr_directory / "README.md"),
        RunDirectory(lmedr_directory).read_record()["results"],
    )
    assert f"| Hits@1 | {round(results['hits_at_1'], 2)} |" in card.text
    assert f"| Perplexity of a BPE token | {round(results['ppl'], 2)} |" in card.text
    assert "model-index" not in card.content
    assert "24 turns from lmedr's bundled sample, model-written" in card.text
    assert "| `learning_rate` | 0.003 |" in card.text
    chat = PersonaChatPipeline(*load_model(str(lmedr_directory)))
    examples = card.data.to_dict()["widget"]
    assert [example["output"]["text"] for example in examples] == [
        chat(example["messages"])[0]["generated_text"][-1]["content"] for example in examples
    ]
    assert not any(
        fact in card.content
        for dialogue in read_dialogues("sample:train")
        for fact in dialogue.persona
        if "bakery" not in fact
    )


def test_card_reports_partial_epoch(run_cli, train_flags, lmedr_directory, tmp_path):
    flags = [*train_flags, "--max_steps", 4, "--eval_file", "sample:valid", "--output_dir", tmp_path]
    for license_flags in ([], ["--data_license", "CC0"]):  # The second command only rewrites the card.
        run_cli(*flags, *license_flags)
        card = (tmp_path / "README.md").read_text()
        assert "80% of the way through the first epoch" in card  # An epoch has five steps.
        assert "Stage 2: 16 of 24 turns" in card and "Stage 1: 16 entailed pairs" in card
        assert re.search(r"Evaluation: 9 turns from .*\(sample:valid\)", card)
    assert "first epoch" not in (lmedr_directory / "README.md").read_text()


@pytest.mark.parametrize(
    ("train_file", "eval_file", "expected"),
    [
        ("mine.jsonl", "hub:org/chats#en@v2:test", ("org/chats", "en", "v2", "test")),
        ("hub:org/other", "hub:org/chats", ("org/chats", None, None, "validation")),
        ("hub:org/chats", None, ("org/chats", None, None, "train")),
        ("dailydialog:train", "dailydialog:validation", ("roskoN/dailydialog", None, None, "validation")),
        ("hub:org/chats", "mine.jsonl", None),
        ("mine.jsonl", "convai2:valid_self_original", None),
    ],
)
def test_model_index_names_hub_dataset(model, tokenizer, train_file, eval_file, expected):
    model.generation_config.max_length = 4
    dataset = identify_eval_dataset(DataArguments(train_file=train_file, eval_file=eval_file))
    provenance = Provenance("name", None, "", [], results={"ppl": 9.876}, eval_dataset=dataset)
    card = build_model_card(model, tokenizer, FAMILIES["lmedr"].get_card_text(model.config), provenance)
    entries = [
        (entry.dataset_type, entry.dataset_config, entry.dataset_revision, entry.dataset_split, entry.metric_value)
        for entry in card.data.eval_results or []
    ]
    assert entries == ([(*expected, 9.88)] if expected else [])


def test_snippet_and_handler_run_standalone(lmedr_directory):
    card = ModelCard.load(lmedr_directory / "README.md")
    example = card.data.to_dict()["widget"][0]
    code = f"""
import json, sys
sys.modules["lmedr"] = None
{re.search("```python(.*?)```", card.text, re.DOTALL)[1]}
sys.path.insert(0, path)
sys.dont_write_bytecode = True
from handler import EndpointHandler
handler = EndpointHandler(path)
print(handler({{"inputs": messages, "parameters": {{"num_beams": 2.0}}}})[0]["generated_text"][-1]["content"])
handler({{"inputs": messages, "parameters": {{"do_sample": True, "temperature": 2, "max_new_tokens": 3.0}}}})
for parameters in ({{"candidates": [1, 2]}}, {{"judge": "./a-directory"}}, {{"max_new_tokens": 10**6}}):
    try:
        handler({{"inputs": messages, "parameters": parameters}})
    except ValueError as error:
        print(json.dumps(str(error)))
"""
    snippet_reply, handler_reply, *errors = run_python(code, cwd=lmedr_directory.parent).splitlines()
    assert snippet_reply == handler_reply == example["output"]["text"]
    assert [json.loads(error)[:22] for error in errors] == [
        "candidates must be a n",
        "unknown parameter 'jud",
        "max_new_tokens must be",
    ]


def test_card_escapes_user_text(model, tokenizer):
    model.generation_config.max_length = 4
    text = "<img src=x> [a](b) | {{ 7 * 7 }}\n# Title"
    family_text = FAMILIES["lmedr"].get_card_text(model.config)
    body = build_model_card(model, tokenizer, family_text, Provenance("name", None, "", [text])).text
    assert r"- \<img src=x\> \[a\](b) \| {{ 7 \* 7 }} \# Title" in body


def test_card_distinguishes_plain_bart(bart_directory, model, tokenizer):
    plain_bart = type(model).from_bart(bart_directory, tokenizer, **VARIANTS["bart"])
    for variant, expected_text in (
        (plain_bart, "persona: BART without the memories of LMEDR"),
        (model, "persona: LMEDR"),
    ):
        variant.generation_config.max_length = 4
        family_text = FAMILIES["lmedr"].get_card_text(variant.config)
        assert expected_text in build_model_card(variant, tokenizer, family_text, Provenance("name", None, "", [])).text
