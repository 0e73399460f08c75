import json
import random
import zipfile

import pytest
from helpers import PERSONA, build_assistant_message, build_user_message, write_dailydialog, write_jsonl

from lmedr.corpora import load_dialogues, read_dialogues, sources, turns_of
from lmedr.corpora.dailydialog import find_sibling_split
from lmedr.errors import InputError

TEXT = "Hi ! __eou__ I ’ m here . __eou__ Good . __eou__\n2 teas ? __eou__ Yes . __eou__\n"


def write_official_zip(path, *splits):
    with zipfile.ZipFile(path, "w") as archive:
        for split in splits:
            archive.writestr(f"{split}/", "")
            archive.writestr(f"{split}/dialogues_act_{split}.txt", "1 1 1\n2 1\n")
            archive.writestr(f"__MACOSX/{split}/._dialogues_{split}.txt", "\0")
            archive.writestr(f"{split}/dialogues_{split}.txt", TEXT)
    return path


@pytest.fixture
def clean_file(tmp_path):
    (path := tmp_path / "clean.txt").write_text(TEXT, "utf-8")
    return path


def test_both_speakers_are_turns(clean_file):
    turns = turns_of(read_dialogues(clean_file))
    assert [turn.reply.text for turn in turns] == ["I'm here .", "Good .", "Yes ."]
    assert turns[0].messages == [build_user_message("Hi !")]
    assert turns[1].messages == [build_assistant_message("Hi !"), build_user_message("I'm here .")]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        "\n\n" + TEXT.replace("\n", "  \n \n"),
        "My dialogues\n\n" + TEXT,
        TEXT.replace("__eou__", "__EOU__").rstrip(),
        TEXT.replace(" __eou__ ", "__eou__\t").replace(" !", "\xa0!"),
    ],
)
def test_text_variants_parse_identically(clean_file, tmp_path, content):
    (path := tmp_path / "saved.txt").write_bytes(content.encode())
    assert read_dialogues(path) == read_dialogues(clean_file)


@pytest.mark.parametrize("seed", range(5))
def test_file_and_dump_round_trip(run_cli, tmp_path, seed):
    rng, words = random.Random(seed), ["1", '"', "{", "[", "a,b", "é", "your persona:", "?"]
    texts = [[" ".join(rng.choices(words, k=rng.randint(1, 5))) for _ in range(rng.randint(2, 7))] for _ in range(6)]
    dialogues = read_dialogues(path := write_dailydialog(tmp_path / "any.txt", texts))
    assert [[utterance.text for utterance in dialogue.utterances] for dialogue in dialogues] == texts
    (dump := tmp_path / "dump.jsonl").write_text(run_cli("data", path, "--dump").out, "utf-8")
    assert read_dialogues(dump) == dialogues
    assert load_dialogues(path)["both_speakers"] == [True] * 6


def test_official_zip_by_path_or_name(clean_file, tmp_path, monkeypatch):
    archive_path, downloads = write_official_zip(tmp_path / "test.zip", "test"), []
    monkeypatch.setattr(
        sources, "hf_hub_download", lambda *name, repo_type: downloads.append(name) or str(archive_path)
    )
    assert read_dialogues(archive_path) == read_dialogues("dailydialog:test") == read_dialogues(clean_file)
    assert downloads == [("roskoN/dailydialog", "test.zip")]


def test_table_containing_eou_token(tmp_path):
    (path := tmp_path / "rows.csv").write_text("id,role,text\n1,user,hi __eou__\n1,assistant,yes __eou__\n")
    assert [turn.reply.text for turn in turns_of(read_dialogues(path))] == ["yes __eou__"]


def test_invalid_sources_are_rejected(tmp_path):
    (truncated_file := tmp_path / "cut.txt").write_text(TEXT[:-12], "utf-8")
    messages = [PERSONA, build_user_message("Hi"), build_assistant_message("Yes")]
    for source, message in {
        truncated_file: "line 2: no __eou__ after 'Ye",
        write_official_zip(tmp_path / "all.zip", "train", "test"): "more than one split",
        write_jsonl(
            tmp_path / "a.jsonl", [{"both_speakers": True, "messages": messages}]
        ): "cannot be combined with a persona",
        write_jsonl(tmp_path / "b.jsonl", [{"both_speakers": "no", "messages": messages}]): "true or false",
        "dailydialog:dev": "has train, validation and test",
        "dailydialog:test": "get test.zip from https://huggingface.co/datasets/roskoN/dailydialog",
    }.items():
        with pytest.raises(InputError, match=message):
            read_dialogues(source)


def test_find_sibling_splits(tmp_path):
    test_zip, train_zip = (str(write_official_zip(tmp_path / f"{split}.zip", split)) for split in ("test", "train"))
    assert (
        find_sibling_split(test_zip, "train") == train_zip
        and find_sibling_split("dailydialog:test", "train") == "dailydialog:train"
    )
    assert find_sibling_split(train_zip, "train") is None and find_sibling_split(train_zip, "validation") is None
    other_file = write_jsonl(tmp_path / "test.txt", [[build_user_message("Hi"), build_assistant_message("Yes")]])
    assert find_sibling_split(str(other_file), "train") is None


@pytest.mark.parametrize(("split", "dialogues", "turns"), [("validation", 1000, 7069), ("test", 1000, 6740)])
def test_official_split_sizes(run_cli, data_directory, split, dialogues, turns):
    summary = json.loads(run_cli("data", data_directory / "dailydialog" / f"{split}.zip").out)
    assert (summary["dialogues"], summary["turns"]) == (dialogues, turns)
