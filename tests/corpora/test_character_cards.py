"""Test character cards: their file formats, examples, macros and lorebooks."""

import base64
import json
import random
import shutil
import zipfile
from collections import Counter

import pytest
from helpers import ROOT
from PIL import Image, PngImagePlugin

from lmedr.corpora import expansion, read_dialogues
from lmedr.corpora.character_cards import parse_card, read_character
from lmedr.errors import InputError
from lmedr.models.personas import extract_facts

FIXTURE_DIRECTORY = ROOT / "tests" / "fixtures" / "cards"
CARD = {"name": "Ann", "description": "I keep bees.", "first_mes": "Hi."}
CARD_FACTS = ["My name is Ann.", "I keep bees."]


def find_card_path(expected_path):
    card_paths = FIXTURE_DIRECTORY.glob(expected_path.name.partition(".")[0] + ".*")
    return next(path for path in card_paths if ".expected" not in path.name)


def parse_profile(**fields):
    return parse_card("card", {"name": "Ann Lee"} | fields, Counter(), set())


def format_examples(profile):
    return [[f"{utterance.role[0]}:{utterance.text}" for utterance in example] for example in profile.examples]


def parse_entry_facts(**entry):
    return parse_profile(character_book={"entries": [entry]}).facts


def write_png(path, cards, method="add_text", is_compressed=False):
    png_info = PngImagePlugin.PngInfo()
    for keyword, card in cards.items():
        getattr(png_info, method)(keyword, base64.b64encode(json.dumps(card).encode()).decode(), zip=is_compressed)
    Image.new("RGB", (1, 1)).save(path, pnginfo=png_info)
    return path


@pytest.mark.parametrize(
    "expected_path", sorted(FIXTURE_DIRECTORY.glob("*.expected.jsonl")), ids=lambda path: path.name
)
def test_fixture_dialogues(expected_path):
    records = [dialogue.to_json() for dialogue in read_dialogues(find_card_path(expected_path))]
    assert records == list(map(json.loads, expected_path.read_text("utf-8").splitlines()))


@pytest.mark.parametrize("expected_path", sorted(FIXTURE_DIRECTORY.glob("*.expected.json")), ids=lambda path: path.name)
def test_fixture_facts_without_suffix(expected_path, tmp_path):
    expected = json.loads(expected_path.read_text("utf-8"))
    persona = "\n".join(read_character(shutil.copy(find_card_path(expected_path), tmp_path / "upload")).facts)
    assert [text for text in expected["facts_contain"] if text not in persona] == []
    assert [text for text in expected["facts_lack"] if text in persona] == []


@pytest.mark.parametrize("method", ["add_text", "add_itxt"])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_png_large_text_chunk(tmp_path, method, is_compressed):
    cards = {"ccv3": CARD | {"creator_notes": "a" * 1_500_000}, "Chara": CARD | {"name": "Old"}}
    assert read_character(write_png(tmp_path / "a.png", cards, method, is_compressed)).facts == CARD_FACTS


def test_png_expansion_and_truncation_errors(tmp_path, monkeypatch):
    monkeypatch.setattr(expansion, "UNCHECKED_SIZE", 100_000)
    path = write_png(tmp_path / "a.png", {"chara": CARD | {"creator_notes": "a" * 500_000}}, is_compressed=True)
    with pytest.raises(InputError, match="expands to more than"):
        read_character(path)
    path.write_bytes(write_png(path, {"chara": CARD}).read_bytes()[:60])
    with pytest.raises(InputError, match=r"damaged|not valid JSON"):
        read_character(path)


def test_charx_appended_to_image(tmp_path):
    Image.new("RGB", (1, 1)).save(tmp_path / "a.jpeg")
    with zipfile.ZipFile(tmp_path / "a.jpeg", "a") as archive:
        archive.writestr("x_meta/1.json", "{}")
        archive.writestr("card.json", json.dumps({"spec": "chara_card_v3", "data": CARD}))
    assert read_character(tmp_path / "a.jpeg").facts == CARD_FACTS


def test_yaml_card_scalars_and_examples(tmp_path):
    text = "# A card.\n---\nbot: No\nuser: Tom\ngreeting: 12:30\nturn_template:\ncontext: |\n  I keep bees.\n\n"
    (tmp_path / "a.yml").write_text(text + "  Tom: Many?\n  No: Ten hives.\n", "utf-8-sig", newline="\r\n")
    profile = read_character(tmp_path / "a.yml")
    assert profile.facts == ["My name is No.", "I keep bees.", "Ten hives."]
    assert profile.greetings == ["12:30"] and format_examples(profile) == [["u:Many?", "a:Ten hives."]]
    assert len(read_dialogues(tmp_path / "a.yml")) == 2


@pytest.mark.parametrize(("text", "message"), [("a: &a [x]\nb: [*a, *a]", "an alias"), ("greeting: a: b", "line 3")])
def test_yaml_card_errors(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(f"name: Ann\ncontext: x\n{text}")
    with pytest.raises(InputError, match=f"not valid YAML .*{message}"):
        read_character(tmp_path / "a.yaml")


def test_unnamed_yaml_card_with_cr(tmp_path):
    (tmp_path / "a.yaml").write_bytes(b"greeting: Hi.\rcontext: |\r  {{char}} keeps bees.\r")
    assert read_character(tmp_path / "a.yaml").facts == ["the character keeps bees."]


def test_conversations_are_not_cards(tmp_path):
    (tmp_path / "a.txt").write_text("context: a shop\nuser: a\nbot: b\nuser: c\nbot: d\n")
    assert read_character(tmp_path / "a.txt").name is None
    messages = [{"role": "assistant", "content": "b"}]
    (tmp_path / "a.jsonl").write_text(json.dumps({"name": "Ann", "greeting": "a", "messages": messages}))
    assert read_dialogues(tmp_path / "a.jsonl")[0].utterances[0].text == "b"


def test_synonymous_fields_are_read_once():
    profile = parse_profile(**CARD, char_name="Ann", char_persona="I keep bees.", char_greeting="Hi.")
    assert profile.facts == ["I keep bees."] and profile.greetings == ["Hi."]


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_line_endings_are_normalized(newline):
    profile = parse_profile(first_mes=f"a{newline}b", mes_example=f"<USER>: c{newline}d{newline}<BOT>: e{newline}f")
    assert profile.greetings == ["a\nb"] and format_examples(profile) == [["u:c\nd", "a:e\nf"]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("You: a\nANN: b\n<start>\n**User:** c\n**Ann Lee**: *nods* d", [["u:a", "a:b"], ["u:c", "a:*nods* d"]]),
        ("{{user}}: a\n{{char}}:*nods*\nMood: calm\n{{user}}: c", [["u:a", "a:*nods*\nMood: calm", "u:c"]]),
        ("Tom: a\n{{char}}: b\nGuard: c\nLee: d\nTom: e", [["u:a", "a:b", "u:c", "a:d", "u:e"]]),
        ("{{user}}: a\nNote: b\n{{char}}: c", [["u:a\nNote: b", "a:c"]]),
        ("{{random_user_1}}: a\n{{char}}: b\nEND_OF_DIALOG\n{{char}}: c", [["u:a", "a:b"], ["a:c"]]),
        ("A title\n<START>\n{{user}}: I am {{user}}.\n\n{{char}}: b\n\nc", [["u:I am friend.", "a:b\n\nc"]]),
    ],
)
def test_example_speakers(text, expected):
    assert format_examples(parse_profile(mes_example=text)) == expected


@pytest.mark.parametrize(
    ("text", "expected_facts", "expected_examples"),
    [
        (
            "Tall.\n{{user}}: Job?\n{{char}}: I sew.\n[Age: 30]",
            ["Tall.", "I sew.", "[Age: 30]"],
            [["u:Job?", "a:I sew."]],
        ),
        ("<START>\n{{char}}: I sew.\n\nTall.", ["I sew.", "Tall."], [["a:I sew."]]),
        ("{{char}}: a tailor\n{{user}}: her client", ["Ann Lee: a tailor", "the visitor: her client"], []),
    ],
)
def test_examples_in_description(text, expected_facts, expected_examples):
    profile = parse_profile(description=text)
    assert profile.facts == expected_facts and format_examples(profile) == expected_examples


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{ Char }}, <BOT>, {{ann lee}} and <user>", "Ann Lee, Ann Lee, Ann Lee and friend"),
        ("{{random::a, b::c}} {{pick: {{char}}, d}}", "a, b Ann Lee"),
        ("{{roll:d6}} {{roll::2d6+3}} {{roll 20}}", "1 5 1"),
        ("a{{// for {{user}}\nonly}}{{hidden_key:b}}{{noop}}{{space}}c{{newline}}d", "a c\nd"),
        ("{{setvar::Pet::{{pick:cat,dog}}}}{{getvar::Pet}} {{.Pet}}{{.Age = 3}} {{.Age}}{{getvar::x}}", "cat cat 3"),
        ("{{if .x}}a{{if 1}}b{{else}}c{{/if}}{{else}}d{{/if}}{{if !.x}}e{{/if}}{{#if 0}}f{{/}}", "de"),
        ("{{if::1::a}}{{if::false::b}}", "a"),
        ("a{{time}}{{lastMessage}}{{img::cat.png}}", "a"),
        ("{{Tom}} {{Lasse}} {a} }} {{b", "{{Tom}} {{Lasse}} {a} }} {{b"),
        ("{{Charlotte}} {{Max}} {{Timea}}", "{{Charlotte}} {{Max}} {{Timea}}"),
    ],
)
def test_macro_values(text, expected):
    assert parse_profile(first_mes=text).greetings == [expected]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"description": "{{.a=xx}}" + "{{.a={{.a}}{{.a}}}}" * 40}, "texts and macros exceed"),
        ({"name": "a" * 10_000, "description": "{{char}}" * 1000}, "texts and macros exceed"),
        ({"first_mes": "{{a " * 5000 + "}}" * 5000}, "texts and macros exceed"),
        ({"character_book": {"entries": [{}] * 10_001}}, "10,001 lorebook entries"),
        ({"alternate_greetings": ["a"] * 1001}, "1,001 greetings and examples"),
    ],
)
def test_card_expansion_limits(fields, message):
    with pytest.raises(InputError, match=message):
        parse_profile(**fields)


def test_random_syntax_never_crashes():
    rng = random.Random(0)
    tokens = ["{{", "}}", "{", "if ", "else", "/if", "char", "user", "::", ":", "\n", "<START>", "a", ".", "=", "@@"]
    for _ in range(500):
        text = "".join(rng.choices(tokens, k=30))
        entry = {"keys": [text], "content": text, "use_regex": True}
        profile = parse_profile(description=text, mes_example=text, character_book={"entries": [entry]})
        assert all(fact and "\n" not in fact for fact in profile.facts)


@pytest.mark.parametrize(
    ("decorators", "fields", "is_active"),
    [
        ("@@depth 4\n@@role system\n\n", {}, True),
        ("@@dont_activate\n@@activate\n", {}, True),
        ("@@activate\n", {"enabled": False}, False),
        ("@@other_app_only\n@@@dont_activate\n", {}, False),
        ("@@is_greeting 0\n@@@dont_activate\n", {}, True),
        ("@@is_greeting 2\n", {}, False),
        ("", {"extensions": {"probability": 0, "useProbability": True}}, False),
        ("", {"probability": 0, "useProbability": False}, True),
    ],
)
def test_lorebook_entry_activation(decorators, fields, is_active):
    assert parse_entry_facts(content=f"{decorators}It rains.", **fields) == ["It rains."] * is_active


@pytest.mark.parametrize(
    ("fields", "expected_label"),
    [
        ({"keys": ["QUAY"]}, ""),
        ({"keys": ["quay", "St. Orm", "{{char}}"], "use_regex": True}, "St Orm, Ann Lee: "),
        ({"key": "port, Mt. Orm"}, "port, Mt Orm: "),
        ({"keys": [r"/\b(?:[Dd]ocks?|harbou?r\s+wall)\b/i"]}, "Dock, harbor wall: "),
    ],
)
def test_lorebook_keys_label_facts(fields, expected_label):
    facts = parse_entry_facts(content="The quay freezes.", **fields)
    assert facts == extract_facts(facts) == [f"{expected_label}The quay freezes."]


def test_every_entry_fact_has_keys():
    facts = parse_entry_facts(keys=["Orm", "port", "dock", "pier"], content="Orm is cold. It is old.\nShips wait.")
    assert facts == ["port, dock, pier: Orm is cold. It is old.", "Orm, port, dock: Ships wait."]


@pytest.mark.parametrize(
    "lorebook",
    [
        {"spec": "lorebook_v3", "data": {"name": "Lore", "entries": [{"keys": ["sky"], "content": "It rains."}]}},
        {"name": "Lore", "description": "A note.", "entries": [{"keywords": ["sky"], "entry": "It rains."}]},
        {"lorebookVersion": 5, "entries": [{"keys": ["sky"], "text": "It rains."}]},
        {"type": "risu", "data": [{"key": "sky", "content": "It rains."}]},
    ],
)
def test_standalone_lorebook_formats(tmp_path, lorebook):
    (tmp_path / "a.json").write_text(json.dumps(lorebook))
    assert read_character(tmp_path / "a.json").facts == ["sky: It rains."]
