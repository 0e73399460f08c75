"""Test the selection of a zip archive's member, and the formatting of workbook cells."""

import json
import zipfile

import openpyxl
import pytest

from lmedr.corpora import read_dialogues, turns_of
from lmedr.errors import InputError

CHAT = "05/06/2026, 12:00 - Tom: Did the shelf arrive?\n05/06/2026, 12:01 - Linnet: In forty pieces.\n"


def write_zip(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def read_replies(path, character=None):
    return [turn.reply.text for turn in turns_of(read_dialogues(path, character=character))]


@pytest.mark.parametrize("name", ["WhatsApp Chat with Linnet.txt", "_chat.txt", "export/Discussion.TXT"])
def test_zip_attachments_are_ignored(tmp_path, name):
    attachments = dict.fromkeys(["IMG-1.jpg", "PTT-2.opus", "Tom.vcf", "plan.pdf", "__MACOSX/._chat.txt"], b"\xff\xd8")
    path = write_zip(tmp_path / "chat.zip", attachments | {name: CHAT})
    assert read_replies(path, "Linnet") == ["In forty pieces."]


@pytest.mark.parametrize("name", ["b.jsonl", "b.parquet", "b.csv.gz"])
def test_zip_rejects_two_data_files(tmp_path, name):
    path = write_zip(tmp_path / "chat.zip", {"a.txt": CHAT, name: json.dumps({}), "c.jpg": b"\xff"})
    with pytest.raises(InputError, match=f"contains 2 files, including 'a.txt' and '{name}'"):
        read_dialogues(path)


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (0.25, "0%", "25%"),
        (1, "0%", "100%"),
        (0.285, "0%", "29%"),
        (-0.075, "0.00%", "-7.50%"),
        (0.125, "0.0#\\ %", "12.5 %"),
        (25, '0"%"', "25%"),
        (1200.5, '"$"#,##0.00', "$1,200.50"),
        (-5, '"$"#,##0_);[Red]\\("$"#,##0\\)', "($5)"),
        (5, "#,##0.00\\ [$€-407]", "5.00 €"),
        (5, "[$CHF-807]\\ 0", "CHF 5"),
        (5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$5.00"),
        (1234.567, "#,##0", "1234.567"),
        (0.25, "General", "0.25"),
        ("many", "0%", "many"),
    ],
)
def test_workbook_cell_number_format(tmp_path, value, number_format, expected):
    workbook = openpyxl.Workbook()
    workbook.active.append(["prompt", "response"])
    workbook.active.append(["How much?", value])
    workbook.active["B2"].number_format = number_format
    workbook.save(tmp_path / "a.xlsx")
    assert read_replies(tmp_path / "a.xlsx") == [expected]
