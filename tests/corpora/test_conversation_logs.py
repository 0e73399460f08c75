"""Test speakers, row order and notices in transcripts, scripts, tables and chat exports."""

import json
import random
import zipfile
from datetime import datetime, timedelta

import pytest
from babel import Locale, localedata
from babel.dates import format_date, format_time
from helpers import ROOT

from lmedr.corpora import read_dialogues
from lmedr.corpora.timestamps import convert_to_seconds, parse_timestamp
from lmedr.errors import InputError

FIXTURE_DIRECTORY = ROOT / "tests" / "fixtures" / "files" / "logs"
FIXTURE_CHARACTERS = {
    "speaker_prefix.txt": "ORSOLA",
    "continuation_colon.txt": "Ysolde",
    "script_extensions.csv": "ZARIAH",
    "time_durations.csv": None,
    "newest_first.csv": "Mirabeth",
    "long_ids.csv": None,
    "whatsapp_french.txt": "Maëlys",
    "whatsapp_placeholders.txt": "Ximara",
    "whatsapp_edit_mark.txt": "Annelore",
    "whatsapp_vietnamese.txt": "Diệp",
    "narrator.jsonl": None,
    "discord_slash_command.json": "Quillbot9",
    "discord_pinned.csv": "elowy",
    "telegram_unsupported.json": "Ilvane",
}


@pytest.fixture
def read_log(tmp_path):
    """A function that reads lines as a file, and returns each dialogue's texts with `>` before the assistant's."""

    def read_texts(*lines, character="Ann"):
        text = "\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
        (tmp_path / "log").write_text(text, "utf-8")
        return [
            [">" * (utterance.role == "assistant") + utterance.text for utterance in dialogue.utterances]
            for dialogue in read_dialogues(tmp_path / "log", character=character)
        ]

    return read_texts


def build_table(header, cells):
    """Build CSV lines in which Ann says the index of each of `cells`."""
    return [f"{header},speaker,text", *(f"{cell},Ann,{index}" for index, cell in enumerate(cells))]


def get_row_indices(dialogues):
    return "|".join("".join(dialogue).replace(">", "") for dialogue in dialogues)


@pytest.mark.parametrize(("name", "character"), FIXTURE_CHARACTERS.items())
def test_fixture_matches_expected_dump(name, character):
    path = FIXTURE_DIRECTORY / name
    expected = list(map(json.loads, path.with_suffix(".expected.jsonl").read_text("utf-8").splitlines()))
    assert [dialogue.to_json() for dialogue in read_dialogues(path, character=character)] == expected


@pytest.mark.parametrize(
    "label",
    [
        *("Ann (V.O.) (CONT'D): ", "ANN [aside]: ", "Ann:", "Ann : ", "Ann：", "**Ann** (softly): ", "**Ann:** "),
        *("ANN CONT’D: ", "[00:01:02] Ann: ", "Ann (00:12): ", "Ann:\n", "\x1b[32mAnn:\x1b[0m "),
    ],
)
def test_transcript_speaker_label_forms(read_log, label):
    assert read_log("Tom: a", f"{label}*b*", "Tom: c") == [["a", ">*b*", "c"]]


@pytest.mark.parametrize(
    "line",
    [
        *("There is only one rule: Row.", "See https://example.org", "We leave at 7:30", "Well, this: no"),
        *("  Note: Row.", "For example: a pole\nFor example: an oar", "Fine :)"),
    ],
)
def test_transcript_continuation_with_colon(read_log, line):
    assert read_log("Tom: A", "Ann: B", line, "Tom: C") == [["A", f">B\n{line.strip()}", "C"]]


@pytest.mark.parametrize("label", ["GUARD", "@Old man", "Guard", "Guard #2", "राम"])
def test_transcript_single_use_speaker(read_log, caplog, label):
    assert read_log("Tom: A", "Ann: B", f"{label}: Halt!", "Tom: C") == [["A", ">B", "Halt!", "C"]]
    assert ("speakers with one utterance" in caplog.text) == (label not in ("GUARD", "@Old man"))


@pytest.mark.parametrize("lines", [["Remember: row hard."], ["Note: Row hard.", "And bail."]])
def test_transcript_ambiguous_label_rejected(read_log, lines):
    with pytest.raises(InputError, match=r"line 3: .* may start with a new speaker"):
        read_log("Tom: A", "Ann: B", *lines, "Tom: C")


@pytest.mark.parametrize(
    ("column", "character", "expected"),
    [
        ("character", "Ann", [">a", ">b", "c"]),
        ("sender", "Ann", [">a", "b", "c"]),
        ("name", "Ann (work)", ["a", ">b", "c"]),
    ],
)
def test_extension_depends_on_column(read_log, column, character, expected):
    assert read_log(f"{column},text", "Ann,a", "Ann (work),b", "Ann (2),c", character=character) == [expected]


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        *((name, [3, 1, 2], "120") for name in ("turn_number", "turnIndex", "Line No.", "Turn #", "order", "seq")),
        ("message_id", [10**30 + 2, 10**30 + 1], "10"),
        ("position", ["left", "right", "left"], "012"),
        ("sequence", [2, 2, 1], "012"),
        ("index,date", ["0,2024-01-01 10:05", "1,2024-01-01 10:00"], "10"),
        ("message_id,created_at", ["a7,1700000060000000", "f3,1700000000000000"], "10"),
        ("time", ["0:03", "0:01", "0:02"], "012"),
        ("time", ["23:58", "23:59", "00:01"], "012"),
        ("time", [1700000060, 1700000000], "10"),
        ("timestamp", [2.4, 1.1, 3.2], "102"),
        ("date", ["4/2/2024 10:07", "4/2/2024 10:07", "4/2/2024 9:58"], "210"),
        ("date", ["2/2/2024 0:05", "1/2/2024 23:55"], "10"),
        ("date", ["2/2/2024 9:00", "2/2/2024 8:00", "5/1/2024 9:00", "5/1/2024 8:00"], "32|10"),
        ("date", ["1/13/24 1:00 PM", "1/13/24 11:00 AM", "1/13/24 12:00 PM"], "120"),
        ("date", ['"April 2, 2026 6:01pm"', '"April 2, 2026 6:00pm"'], "10"),
        ("date", ["2024-04-02 10:00 +0100", "2024-04-02 10:30 +0200"], "10"),
        ("date", ["4 avril 2024", "4 avril 2024"], "01"),
        ("date", ["4.2.2024", "", "5.2.2024"], "01|2"),
        ("date,time", ["14.03.2024,10:07", "14.03.2024,9:58"], "10"),
        ("date,time", ["2024-03-14 00:00:00,10:07:00", "2024-03-14 00:00:00,09:58:00"], "10"),
        ("id,date", ["b,4/2/24 11:00", "b,4/2/24 11:00", "a,4/2/24 10:01", "a,4/2/24 10:00"], "10|32"),
        ("chat_id", ["a", "b", "a"], "02|1"),
    ],
)
def test_row_order_columns(read_log, header, cells, expected):
    assert get_row_indices(read_log(*build_table(header, cells))) == expected


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("date", ["3/4/2024", "4/3/2024"], "line 2: the order of the rows depends on which part of `date` is the day"),
        ("date", ["13/4/2024", "4/13/2024"], "`date` mixes date formats"),
        ("date", ["2024-01-01", "5 avril 2024"], "line 3: `date` is '5 avril 2024'"),
        ("date", ["2024-01-02", "", "2024-01-01"], "line 3: `date` is empty"),
        ("date", ["2024-01-02", "2024-01-01", "2024-01-01"], "the order within a day is unknown"),
        ("time", ["10:07", "10:03", "9:58"], "`time` decreases"),
        ("id,date", ["1,2024-01-02", "2,2024-01-01"], "give opposite orders"),
        ("turn_number", [1, "NaN"], "line 3: `turn_number` is 'NaN'"),
    ],
)
def test_ambiguous_row_order_rejected(read_log, header, cells, message):
    with pytest.raises(InputError, match=message):
        read_log(*build_table(header, cells))


@pytest.mark.parametrize("seed", range(10))
def test_shuffled_rows_are_restored(read_log, seed):
    rng = random.Random(seed)
    date_format = rng.choice(["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%H.%M %d.%m.%Y", "%d %b %Y %H:%M"])
    start_time = datetime(2024, rng.randint(1, 12), rng.randint(13, 27), rng.randrange(24))
    rows = [f"{start_time + timedelta(hours=index):{date_format}},Ann,{index}" for index in range(10)]
    assert get_row_indices(read_log("date,speaker,text", *rng.sample(rows, len(rows)))) == "0123456789"


@pytest.mark.parametrize("name", ["personas", "Bot Persona", "systemPrompt"])
def test_persona_field_synonyms(tmp_path, name):
    (tmp_path / "a").write_text(json.dumps({name: ["I row."], "messages": [{"role": "assistant", "content": "Hi"}]}))
    assert read_dialogues(tmp_path / "a")[0].persona == ("I row.",)


def test_replies_omit_escape_sequences(run_cli, tmp_path):
    reply = "\x1b[1;31mred\x1b[0m \x1b]8;;https://example.org\x1b\\link\x1b]8;;\x07\x1b(B\x07\x9b"
    (tmp_path / "a").write_text(json.dumps({"prompt": "a", "response": reply}))
    assert run_cli("data", tmp_path / "a", "--replies").out == "red link\n"


def format_local_timestamp(value, locale, time_format):
    template = locale.datetime_formats["short"].replace("'", "")
    return template.format(format_time(value, time_format, locale=locale), format_date(value, "short", locale=locale))


def test_whatsapp_reads_cldr_locales(read_log):
    languages = [name for name in localedata.locale_identifiers() if "_" not in name]
    times = [datetime(2024, 3, 14, 23, 50), datetime(2024, 3, 15, 0, 5), datetime(2024, 3, 15, 13, 0)]
    unsupported = {"blo", "dz", "kkj", "la", "trw", "yo"}  # Listed in docs/data.md.
    for name in sorted({*languages, "fr_CA", "zh_Hant"} - unsupported):
        timestamps = [format_local_timestamp(value, Locale.parse(name), "short") for value in times]
        lines = [f"{timestamp} - Ann: {index}" for index, timestamp in enumerate(timestamps)]
        assert get_row_indices(read_log(*lines)) == "01|2", lines


@pytest.mark.parametrize(
    "name", ["ar", "de", "es", "fi", "fr", "hi", "id", "ja", "ko", "pt", "ru", "th", "vi", "zh_Hant"]
)
@pytest.mark.parametrize("time_format", ["h:mm a", "B h:mm"])
def test_day_periods_round_trip(name, time_format):
    for value in (datetime(2024, 3, 14, hour, 25) for hour in range(24)):
        text = format_local_timestamp(value, Locale.parse(name), time_format)
        assert convert_to_seconds(value) in parse_timestamp(text), text


@pytest.mark.parametrize(
    "template",
    [
        *("١٤\u200f/٣\u200f/٢٠٢٤، ٣:0{} م - ", "۱۴۰۳/۲/۳۱،\u200f ۱۵:0{} - ", "14.3.2024 klo 15.0{} - "),
        *("[15:0{}:07 14/3/24] ", "[2024. 3. 14. 오후 3:0{}:07] ", "3/14/14, 3:0{}:59 PM: "),
    ],
)
def test_whatsapp_header_formats(read_log, template):
    assert read_log(f"{template.format(1)}Tom: a", f"{template.format(2)}Ann: b") == [["a", ">b"]]


def test_whatsapp_edited_header_punctuation(read_log):
    lines = ["1/3/24, 9:00 - Tom: a", "1/3/24, 9:01 – Ann: b", "\x1b[1m1/3/24, 9:02 - Tom: c\x1b[0m"]
    assert read_log(*lines) == [["a", ">b", "c"]]


def test_whatsapp_gap_spans_days(read_log):
    assert read_log(
        "1/3/24, 23:55 - Ann: a", "2/3/24, 00:05 - Ann: b", "2/3/24, 23:55 - Ann: c", "9/3/24, 00:05 - Ann: d"
    ) == [
        [">a", ">b"],
        [">c"],
        [">d"],
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("PTT-20240314-WA0001.opus (bifogad fil)", None),
        ("Plan 2.pdf (Datei angehängt)\nPlan 2.pdf", None),
        ("\u200eIMG-20240314-WA0001.jpg (fichier joint)\nLe port", "Le port"),
        ("<Medien ausgeschlossen>\nDer Hafen", "Der Hafen"),
        ("<attached: 00000012-PHOTO.jpg>", None),
        ("Standort: https://maps.google.com/?q=-37.1,3.5", None),
        ("ENCUESTA:\n¿Cuándo?\nOPCIÓN: hoy (1 voto)\nOPCIÓN: mañana (0 votos)", None),
        ("Se eliminó este mensaje.", None),
        ("", None),
        ("Vale <Se editó este mensaje.>", "Vale"),
        ("好 <此消息已编辑>", "好"),
        *((text, text) for text in ("read notes.txt (the new one)", "<sigh>", "press <Ctrl Alt>", "me <a@b.org>")),
        ("He wrote:\n[14/3/24, 09:00:00] Tom: hi", "He wrote:\n[14/3/24, 09:00:00] Tom: hi"),
    ],
)
def test_whatsapp_android_placeholders(read_log, text, expected):
    lines = [
        '14/3/24, 10:00 - Ann changed the subject to "a: b"',
        "14/3/24, 10:01 - Ann: hi",
        f"14/3/24, 10:02 - Ann: {text}",
    ]
    assert read_log(*lines) == [[">hi", f">{expected}"] if expected else [">hi"]]


def test_whatsapp_ios_placeholders(read_log):
    texts = [
        "The quay \u200eimage omitted",
        "Plan.pdf • \u200e3 pages \u200edocument omitted",
        "\u200e<adjunto: 1.jpg>",
    ]
    lines = [f"\u200e[14/3/24, 10:00:00] ~\u202fAnn: {text}" for text in texts]
    assert read_log(*lines, "[14/3/24, 10:00:09] Ann (work): hi") == [[">The quay", "hi"]]


def test_whatsapp_zip_with_attachment(tmp_path):
    lines = ["Tom: Did it arrive?", "Ann: IMG-20260605-WA0011.jpg (file attached)", "Ann: In pieces."]
    with zipfile.ZipFile(tmp_path / "chat.zip", "w") as archive:
        archive.writestr("WhatsApp Chat with Ann.txt", "".join(f"6/5/26, 12:00 - {line}\n" for line in lines))
        archive.writestr("IMG-20260605-WA0011.jpg", b"\xff\xd8\xff")
    (dialogue,) = read_dialogues(tmp_path / "chat.zip", character="Ann")
    assert [utterance.text for utterance in dialogue.utterances] == ["Did it arrive?", "In pieces."]


def test_discord_json_message_types(read_log):
    message_types = ["Default", "23", 20, "21", "46", "ChannelPinnedMessage"]
    messages = [{"type": name, "author": {"name": "Ann"}, "content": str(name)} for name in message_types]
    assert read_log({"guild": {}, "channel": {}, "messages": messages}) == [[">Default", ">23", ">20"]]


def test_discord_csv_notices(read_log):
    texts = ["Joined the server.", "Started a call that lasted 1,440 minutes.", "Added Tom to the group.", "Pinned it."]
    rows = [f'1,Ann#0042,2024-01-01T10:00:00+00:00,"{text}"' for text in texts]
    assert read_log("AuthorID,Author,Date,Content", *rows) == [[">Pinned it."]]
    assert read_log("author,content", "Ann,Left the group.") == [[">Left the group."]]


def test_sillytavern_group_requires_character(read_log):
    messages = [{"name": "Ann", "mes": "a"}, {"name": "Tom", "mes": "b"}]
    assert read_log(*messages, {"name": "Ann", "mes": "c", "extra": {"type": "narrator"}}) == [[">a", "b"]]
    assert read_log(messages[0], {"chat_metadata": {}}, messages[1], character=None) == [[">a"], [">b"]]
    with pytest.raises(InputError, match=r"line 2: a group chat with the characters \['Ann', 'Tom'\]"):
        read_log(*messages, character=None)


def build_chat_exports(name):
    messages = [(name, "Hi"), ("Ann", "Hello")]
    telegram = [{"type": "message", "from": sender, "text": text} for sender, text in messages]
    discord = [{"type": "Default", "author": {"name": sender}, "content": text} for sender, text in messages]
    return [
        [f"24/03/2025, 10:15 - {sender}: {text}" for sender, text in messages],
        [{"type": "personal_chat", "id": 1, "messages": telegram}],
        [{"guild": {}, "channel": {}, "messages": discord}],
        [{"name": sender, "is_user": sender == name, "mes": text} for sender, text in messages],
    ]


@pytest.mark.parametrize("name", ["System", "developer"])
def test_account_name_is_not_a_role(read_log, name):
    for lines in build_chat_exports(name):
        assert read_log(*lines) == [["Hi", ">Hello"]]
        assert read_log(*reversed(lines), character=name)[0].count(">Hi") == 1
