"""Test that small files which expand hugely, and damaged archives, are rejected in one line."""

import bz2
import csv
import gzip
import lzma
import random
import zipfile

import openpyxl
import pyarrow
import pytest
from compression import zstd
from pyarrow import parquet

from lmedr.corpora import expansion, read_dialogues
from lmedr.corpora.files import MAX_PERSONA_LENGTH
from lmedr.errors import InputError

COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}
TABLE_SUFFIXES = [*(f"csv.{suffix}" for suffix in COMPRESSORS), "zip", "parquet", "xlsx"]
HEADER = ["prompt", "response"]
LONG_TEXT = "a" * 1_000_000


def write_table(directory, suffix, rows):
    path = directory / f"a.{suffix}"
    content = "\n".join(map(",".join, [HEADER, *rows])).encode()
    if suffix == "parquet":
        parquet.write_table(pyarrow.table(list(zip(*rows, strict=True)), names=HEADER), path, compression="zstd")
    elif suffix == "xlsx":
        workbook = openpyxl.Workbook()
        for row in [HEADER, *rows]:
            workbook.active.append(row)
        workbook.save(path)
    elif suffix == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.csv", content)
    else:
        path.write_bytes(COMPRESSORS[suffix.removeprefix("csv.")](content))
    return path


def rewrite_sheet(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new) if "worksheets" in name else content)


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_compression_ratio_limit(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(expansion, "UNCHECKED_SIZE", 500_000)
    assert len(read_dialogues(write_table(tmp_path, suffix, [["a", "h" * 30_000]] * 10))) == 10
    with pytest.raises(InputError, match=r"expands to more than [\d,]+ bytes, the limit for [\d,]+ stored bytes"):
        read_dialogues(write_table(tmp_path, suffix, [["a", "h" * 30_000]] * 50))


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_decompressed_size_limit(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(expansion, "MAX_FILE_SIZE", 100_000)
    with pytest.raises(InputError, match="exceeds the limit of 100,000 bytes"):
        read_dialogues(write_table(tmp_path, suffix, [["a", "ha" * 5000]] * 20))


@pytest.mark.parametrize(("suffix", "item_name"), [("csv.gz", "lines"), ("zip", "lines"), ("parquet", "values")])
def test_item_count_limit(tmp_path, monkeypatch, suffix, item_name):
    monkeypatch.setattr(expansion, "UNCHECKED_ITEM_COUNT", 10_000)
    with pytest.raises(InputError, match=f"expands to more than 10,000 {item_name}"):
        read_dialogues(write_table(tmp_path, suffix, [["a", "b"]] * 20_000))


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_corrupted_file_raises_input_error(tmp_path, suffix):
    rng = random.Random(0)
    path = write_table(tmp_path, suffix, [["a", str(rng.random())] for _ in range(20)])
    content = path.read_bytes()
    messages = []
    for index in range(20):
        position = rng.randrange(len(content))
        corrupted_path = tmp_path / f"{index}.{suffix}"
        corrupted_path.write_bytes(content[:position] + rng.randbytes(4) + content[position + 4 :])
        try:
            read_dialogues(corrupted_path)
        except InputError as error:
            messages.append(str(error))
    assert messages and all(message.startswith(str(tmp_path)) and "\n" not in message for message in messages)


def test_encrypted_zip_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "ciphertext")
        archive.getinfo("a.csv").flag_bits |= 1
    with pytest.raises(InputError, match="password-protected"):
        read_dialogues(tmp_path / "a.zip")


@pytest.mark.parametrize("nesting", ["flat", "list", "struct"])
def test_parquet_dictionary_is_not_decoded(tmp_path, nesting):
    column = pyarrow.DictionaryArray.from_arrays([0] * 4096, [LONG_TEXT])
    if nesting == "struct":
        column = pyarrow.StructArray.from_arrays([column], ["content"])
    if nesting != "flat":
        column = pyarrow.ListArray.from_arrays([0, len(column)], column)
    parquet.write_table(pyarrow.table({"messages": column}), tmp_path / "a.parquet", store_schema=False)
    with pytest.raises(InputError, match="expands to more than 20,000,000 bytes"):
        read_dialogues(tmp_path / "a.parquet")


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "PLAIN"])
def test_parquet_string_encodings(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(expansion, "UNCHECKED_SIZE", 500_000)
    options = {"use_dictionary": False, "column_encoding": encoding, "compression": "zstd", "row_group_size": 50}
    table = pyarrow.table({"prompt": ["a"] * 50, "response": ["b" * 20_000] * 50})
    parquet.write_table(table.slice(0, 20), tmp_path / "a.parquet", **options)
    assert len(read_dialogues(tmp_path / "a.parquet")) == 20
    parquet.write_table(table, tmp_path / "a.parquet", **options)
    with pytest.raises(InputError, match="expands to more than"):
        read_dialogues(tmp_path / "a.parquet")


@pytest.mark.parametrize(
    ("rows", "item_name"),
    [
        ("".join(f'<row r="{number}"><c r="XFD{number}"><v>1</v></c></row>' for number in range(3, 99)), "cells"),
        ('<row r="99999999999"/>', "cells"),
        (f"<row>{'<c/>' * 100_000}</row>", "XML elements"),
    ],
    ids=["last_column", "row_number", "empty_cells"],
)
def test_workbook_item_count_limit(tmp_path, monkeypatch, rows, item_name):
    monkeypatch.setattr(expansion, "UNCHECKED_ITEM_COUNT", 30_000)
    path = write_table(tmp_path, "xlsx", [["a", "b"]])
    rewrite_sheet(path, b"</sheetData>", f"{rows}</sheetData>".encode())
    with pytest.raises(InputError, match=f"expands to more than 30,000 {item_name}"):
        read_dialogues(path)


def test_workbook_rejects_xml_entities(tmp_path):
    path = write_table(tmp_path, "xlsx", [["a", "b"]])
    rewrite_sheet(path, b"<worksheet ", b'<!DOCTYPE worksheet [<!ENTITY a "b">]><worksheet ')
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        read_dialogues(path)


@pytest.mark.parametrize("item", ["[]", "[[[]]]", '{"":0}'])
def test_json_density_limit(tmp_path, item):
    (tmp_path / "a.json").write_text(f"[{','.join([item] * 600_000)}]")
    with pytest.raises(InputError, match=r"line 1: [\d,]+ JSON arrays and objects"):
        read_dialogues(tmp_path / "a.json")


def test_csv_row_padding_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(expansion, "UNCHECKED_ITEM_COUNT", 30_000)
    header = ",".join([*HEADER, *map(str, range(1000))])
    (tmp_path / "a.csv").write_text(header + "\na,b" * 1000)
    with pytest.raises(InputError, match=r"more than [\d,]+ missing cells"):
        read_dialogues(tmp_path / "a.csv")


def test_csv_cell_length_limit(tmp_path):
    facts = tuple(f"I own goat {number:05}, and it bites." for number in range(5250))
    for name, persona in (("a.csv", "\n".join(facts)), ("b.csv", "a" * (MAX_PERSONA_LENGTH + 1))):
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows([[*HEADER, "persona"], ["a", "b", persona]])
    assert read_dialogues(tmp_path / "a.csv")[0].persona == facts
    with pytest.raises(InputError, match="line 2: a cell exceeds 2,000,000 characters"):
        read_dialogues(tmp_path / "b.csv")
