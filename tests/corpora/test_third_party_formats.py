"""Test the readers of third-party formats: chat exports, spreadsheets, transcripts and character cards."""

import base64
import csv
import json
from dataclasses import replace

import openpyxl
import pytest
from helpers import ROOT
from PIL import Image, PngImagePlugin

from lmedr.corpora import read_dialogues, turns_of
from lmedr.corpora.character_cards import read_character
from lmedr.errors import InputError

FIXTURE_DIRECTORY = ROOT / "tests" / "fixtures" / "files"
CHARACTERS = {
    **dict.fromkeys(["script.csv", "order.csv"], "Ilka"),
    **dict.fromkeys(["discord.csv", "discord_json.json"], "quillon"),
    **{"transcript.txt": "Brunhild", "whatsapp.txt": "Odile Varga"},
    **{"telegram.json": "Odile", "telegram_account.json": "Вера"},
    **dict.fromkeys(["tavern.jsonl", "card.json", "pairs.json", "openai.jsonl", "openai_tools.jsonl"]),
    **dict.fromkeys(["truecased.jsonl", "parquet.parquet"]),
}


def assert_matches_fixture(path, fixture_name):
    records = [
        replace(dialogue, id=None).to_json() for dialogue in read_dialogues(path, character=CHARACTERS[fixture_name])
    ]
    assert records == [
        json.loads(line)
        for line in (FIXTURE_DIRECTORY / fixture_name).with_suffix(".expected.jsonl").open(encoding="utf-8")
    ]


def read_utterance_texts(path, character):
    return [
        [utterance.text for utterance in dialogue.utterances] for dialogue in read_dialogues(path, character=character)
    ]


@pytest.mark.parametrize("name", CHARACTERS)
def test_fixture_with_lf_and_crlf(name, tmp_path):
    assert_matches_fixture(FIXTURE_DIRECTORY / name, name)
    if not name.endswith(".parquet"):
        (tmp_path / name).write_text((FIXTURE_DIRECTORY / name).read_text("utf-8"), "utf-8-sig", newline="\r\n")
        assert_matches_fixture(tmp_path / name, name)


@pytest.mark.parametrize("name", ["script.csv", "order.csv", "discord.csv"])
def test_spreadsheet_csv_and_xlsx(name, tmp_path):
    rows = [["My chats"], [], *csv.reader((FIXTURE_DIRECTORY / name).open(encoding="utf-8", newline="")), []]
    with (tmp_path / name).open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    assert_matches_fixture(tmp_path / name, name)
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append([int(cell) if cell.isdecimal() else cell for cell in row])
    workbook.create_sheet("empty")
    workbook.save(tmp_path / "a.xlsx")
    assert_matches_fixture(tmp_path / "a.xlsx", name)


def test_zero_weight_reply_is_excluded():
    assert [turn.reply.text for turn in turns_of(read_dialogues(FIXTURE_DIRECTORY / "openai.jsonl"))] == [
        "Windy enough for the big red one!"
    ]


@pytest.mark.parametrize(
    "timestamps",
    [
        ["[14.03.24, 23:50:01] ", "[15.03.24, 00:05:00] ", "[15.03.24, 13:00:00] "],
        ["3/14/24, 11:50\u202fPM - ", "3/15/24, 12:05\u202fAM - ", "3/15/24, 1:00\u202fPM - "],
        ["14/03/2024 11:50 p. m. - ", "15/03/2024 12:05 a. m. - ", "15/03/2024 1:00 p. m. - "],
        ["2024/3/14 下午11:50 - ", "2024/3/15 上午12:05 - ", "2024/3/15 下午1:00 - "],
        ["2024-03-14, 23.50 - ", "2024-03-15, 00.05 - ", "2024-03-15, 13.00 - "],
    ],
)
def test_whatsapp_gap_splitting_across_locales(tmp_path, timestamps):
    lines = [
        f"{timestamps[0]}Tom: up?",
        f"{timestamps[1]}Ann: yes",
        f"{timestamps[1]}Ann: \u200eimage omitted",
        f"{timestamps[2]}Ann: lunch: 1?",
    ]
    (tmp_path / "chat.txt").write_text("\n".join(lines), "utf-8")
    assert read_utterance_texts(tmp_path / "chat.txt", "Ann") == [["up?", "yes"], ["lunch: 1?"]]


def test_scene_and_segment_splitting(tmp_path):
    (tmp_path / "a.csv").write_text("episode,scene,character,dialogue\n1,1,Tom,a\n,,Ann,b\n1,2,Ann,c\n2,1,Ann,d\n")
    assert read_utterance_texts(tmp_path / "a.csv", "Ann") == [["a", "b"], ["c"], ["d"]]
    (tmp_path / "a.txt").write_text("".join(f"{('Tom', 'Ann')[number % 2]}: {number}\n\n" for number in range(100)))
    segments = read_utterance_texts(tmp_path / "a.txt", "Ann")
    assert len(segments) == 6 and [text for segment in segments for text in segment] == list(map(str, range(100)))


@pytest.mark.parametrize(
    ("column", "values"), [("id", (10, 9)), ("timestamp", ("2024-03-14 10:00", "2024-03-14 09:59"))]
)
def test_rows_sorted_by_id_or_time(tmp_path, column, values):
    (tmp_path / "a.csv").write_text(f"{column},name,line\n{values[0]},Ann,b\n{values[1]},Tom,a\n")
    assert read_utterance_texts(tmp_path / "a.csv", "Ann") == [["a", "b"]]


@pytest.mark.parametrize("character", [None, "Ilke"])
def test_unknown_character_lists_speakers(character):
    with pytest.raises(InputError, match=r"'Ilka' \(2\), 'Dov' \(1\), 'Perrin' \(1\)"):
        read_dialogues(FIXTURE_DIRECTORY / "script.csv", character=character)


@pytest.mark.parametrize(("version", "chunk"), [("v2", "chara"), ("v3", "ccv3")])
def test_png_card_lorebook_and_greeting(tmp_path, version, chunk):
    entries = [{"keys": ["inn"], "content": "The inn is shut.", "enabled": True}, {"content": "No.", "enabled": False}]
    data = {"name": "Ann", "description": "{{Char}} knows {{user}}.", "first_mes": "Hi, {{user}}!"}
    card = {"spec": f"chara_card_{version}", "data": data | {"character_book": {"entries": entries}}}
    png_info = PngImagePlugin.PngInfo()
    png_info.add_text(chunk, base64.b64encode(json.dumps(card).encode()).decode())
    Image.new("RGB", (1, 1)).save(tmp_path / "card.png", pnginfo=png_info)
    profile = read_character(tmp_path / "card.png")
    assert profile.facts == ["My name is Ann.", "Ann knows the visitor.", "The inn is shut."]
    assert profile.greetings == ["Hi, friend!"]
    assert read_dialogues(tmp_path / "card.png")[0].persona == ("Ann knows the visitor.", "The inn is shut.")

    Image.new("RGB", (1, 1)).save(tmp_path / "plain.png")
    with pytest.raises(InputError, match="the image contains no character card"):
        read_character(tmp_path / "plain.png")


def test_card_macros_and_ignored_fields(run_cli, tmp_path):
    greeting = r"{{Random:Well\, hi,Yo}} {{reverse:ereht}}.{{// a note}}{{comment: another}} {{roll:d6}}"
    data = {"name": "Ann", "first_mes": greeting, "system_prompt": "Be terse.", "tags": []}
    (tmp_path / "card.json").write_text(json.dumps({"spec": "chara_card_v3", "data": data}))
    output = run_cli("data", tmp_path / "card.json", "--replies")
    assert output.out == "Well, hi there. 1\n" and output.err.endswith("ignored fields: 'system_prompt'\n")


def test_telegram_left_chats_and_forwards(run_cli, tmp_path):
    message = {"type": "message", "from": "Ann", "text": "mine", "edited": "2024-01-01"}
    messages = [message, message | {"text": "theirs", "forwarded_from": None}]
    (tmp_path / "a.json").write_text(
        json.dumps({"chats": {"list": []}, "left_chats": {"list": [{"messages": messages}]}})
    )
    output = run_cli("data", tmp_path / "a.json", "--character", "Ann", "--replies")
    assert output.out == "mine\n" and "forwarded messages" in output.err and "ignored fields: 'edited'" in output.err


def test_speaker_name_normalization(tmp_path):
    (tmp_path / "a.csv").write_text("name,line\nZoë,a\nZOE\u0308:,b\nＺｏë.,c\nZoey,d\n", "utf-8")
    assert [turn.reply.text for turn in turns_of(read_dialogues(tmp_path / "a.csv", character="zoë"))] == list("abc")


def test_card_markup_and_invalid_json(tmp_path):
    card = json.dumps({"name": "Ann", "first_mes": "Hi.", "description": "**{{char}}** keeps <b>bees</b>."})
    (tmp_path / "a.json").write_text(card)
    assert read_character(tmp_path / "a.json").facts == ["My name is Ann.", "Ann keeps bees."]
    (tmp_path / "a.json").write_text(f"// exported\n{card}")
    with pytest.raises(InputError, match="not valid JSON"):
        read_character(tmp_path / "a.json")


def test_fractional_weight_is_rejected(tmp_path):
    (tmp_path / "a.csv").write_text("role,text,weight\nuser,a,\nassistant,b,0.5\n")
    with pytest.raises(InputError, match="line 3: a message's `weight` must be 0 or 1"):
        read_dialogues(tmp_path / "a.csv")
