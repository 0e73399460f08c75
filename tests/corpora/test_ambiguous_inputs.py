"""Test that ambiguous files are either parsed correctly or rejected with the cause, never silently misread."""

import gzip
import json
import os
import random
import zipfile

import datasets
import pytest
from helpers import build_assistant_message, build_user_message, write_jsonl

from lmedr import TextStyle
from lmedr.corpora import Dialogue, Utterance, files, read_dialogues, read_pairs, turns_of
from lmedr.errors import InputError
from lmedr.train.data import CorpusCache, read_run_data
from lmedr.train.parsing import parse_train_arguments

LINE = json.dumps({"messages": [build_user_message("a"), build_assistant_message("b")]})


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="a.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_content


def get_reply_texts(dialogues):
    return [turn.reply.text for turn in turns_of(dialogues)]


def test_label_column_detected_by_values(write_file):
    assert read_pairs(write_file("premise,hypothesis,relation\na,b,Contradiction\n"))[0].label == "contradiction"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,role,text\n1,user,a\n1,bot,b\n2,bot,c\nid,role,text\n1,bot,d\n", "line 6: the id '1' recurs"),
        (
            "id,turn,role,text\n1,1,user,a\n1,2,bot,b\n1,1,user,c\n1,2,bot,d\n",
            "line 4: dialogue '1' has a duplicate turn",
        ),
        (
            'id\trole\ttext\n1\tuser\t"Hi\n1\tbot\tYo\n1\tbot\tI am 6\'1"\n',
            'line 2: an unclosed " extends a cell over the following rows',
        ),
        ("split,id,role,text\ndev,1,bot,a\ntest,2,bot,b\n", "its splits are"),
        (gzip.compress(LINE.encode()), "compressed; add .gz"),
        ('{"messages": [], "n": ' + "9" * 5000 + "}", "a number is too long"),
        (
            json.dumps({"messages": [build_user_message("a" * 100_001), build_assistant_message("b")]}),
            "the limit is 100,000",
        ),
    ],
    ids=range(7),
)
def test_error_message_names_cause(write_file, content, message):
    with pytest.raises(InputError, match=message) as error_info:
        read_dialogues(write_file(content))
    assert len(str(error_info.value)) < 400


def test_multiline_cell_is_preserved(write_file):
    assert get_reply_texts(read_dialogues(write_file('id,role,text\n1,user,a\n1,bot,"Well,\nyes, no, maybe"\n'))) == [
        "Well,\nyes, no, maybe"
    ]


def test_split_column_filters_rows(write_file):
    file = write_file("split,id,role,text\ntrain,1,user,a\ntrain,1,bot,b\nDev,1,user,c\n,1,bot,d\ntest,1,bot,e\n")
    assert [get_reply_texts(read_dialogues(file, split=split)) for split in ("train", "validation")] == [["b"], ["d"]]


def test_ignored_fields_are_logged_once(run_cli, write_file):
    output = run_cli("data", write_file("id,speaker,message,value\n1,user,Any pets?,5\n1,bot,Goats.,4\n"), "--replies")
    assert output.out == "Goats.\n" and output.err.count("ignored fields: 'value'") == 1
    row = json.dumps(
        {
            "system_prompt": "I row.",
            "mood": "calm",
            "messages": [build_user_message("a"), build_assistant_message("b", score=0)],
        }
    )
    output = run_cli("data", write_file(f"{row}\n{row}\n"), "--dump")
    assert "I row." in output.out and output.err.count("ignored fields: 'mood', 'score'") == 1


def test_character_ignores_user_persona(write_file):
    assert (
        read_dialogues(write_file("id,speaker,persona,text\n1,Tom,I sail.,a\n1,Maren,,b\n"), character="Maren")[
            0
        ].persona
        == ()
    )


def test_zip_requires_single_file(tmp_path):
    for names, name in ((["__MACOSX/._a", "a.jsonl"], "one.zip"), (["a.jsonl", "b.jsonl"], "two.zip")):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for member in names:
                archive.writestr(member, "\0" if "MACOSX" in member else LINE)
    assert get_reply_texts(read_dialogues(tmp_path / "one.zip")) == ["b"]
    with pytest.raises(InputError, match="contains 2 files"):
        read_dialogues(tmp_path / "two.zip")


def test_pipe_and_long_line_rejected(write_file, tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="a pipe"):
        read_dialogues(tmp_path / "pipe")
    monkeypatch.setattr(files, "MAX_LINE_LENGTH", 50)
    with pytest.raises(InputError, match="line 1: longer than 50 characters"):
        read_dialogues(write_file(LINE))


def test_style_detection_ignores_outlier():
    assert TextStyle.detect_style(["hey whats up", "not much lol"] * 20 + ["wait what ?"], []) == TextStyle()


def test_hub_null_cells_and_configs(tmp_path):
    columns = {"user 1 personas": ["A.", None], "user 2 personas": ["B.", "C."]}
    columns["Best Generated Conversation"] = ["User 1: Hi\nUser 2: Yo", None]
    datasets.Dataset.from_dict(columns).to_parquet(tmp_path / "first.parquet")
    write_jsonl(tmp_path / "second.jsonl", [json.loads(LINE)])
    datasets.Dataset.from_json(str(tmp_path / "second.jsonl")).to_parquet(tmp_path / "second.parquet")
    configs = "".join(f"- config_name: {name}\n  data_files: {name}.parquet\n" for name in ("first", "second"))
    (tmp_path / "README.md").write_text(f"---\nconfigs:\n{configs}---\n")
    assert [get_reply_texts(read_dialogues(f"hub:{tmp_path}#{name}")) for name in ("first", "second")] == [
        ["Hi", "Yo"],
        ["b"],
    ]


@pytest.mark.parametrize("seed", range(15))
def test_held_out_turns_are_disjoint(bart_directory, tmp_path, seed):
    rng, dialogues = random.Random(seed), []
    for dialogue_index in range(12):
        texts = [f"{rng.choice(['hi', 'yo', dialogue_index])} there" for _ in range(2 * rng.randint(1, 6))]
        # Prefixes of one conversation that differ in case or punctuation.
        for length in rng.choices(range(2, len(texts) + 1, 2), k=3):
            transform = rng.choice([str, str.upper, "{}!".format])
            utterances = (
                Utterance(("user", "assistant")[position % 2], transform(text))
                for position, text in enumerate(texts[:length])
            )
            dialogues.append(Dialogue((), tuple(utterances)))
    file = write_jsonl(tmp_path / "a.jsonl", [dialogue.to_json() for dialogue in dialogues])
    flags = [
        f"--train_file={file}",
        f"--model_name_or_path={bart_directory}",
        "--held_out_conversations=4",
        "--output_dir=out",
    ]
    data = read_run_data(parse_train_arguments(flags), CorpusCache())

    def get_turn_key(turn):
        return tuple(utterance.text.lower().strip("!") for utterance in turn.dialogue.utterances[: turn.position + 1])

    assert data.eval_turns and not set(map(get_turn_key, data.eval_turns)) & set(map(get_turn_key, data.turns))


def test_score_validates_reply_lines(run_cli, run_failing_cli, write_file):
    references = run_cli("data", "sample:valid", "--replies").out.splitlines()
    assert "numbered" in run_failing_cli(
        "score", write_file("".join(f"{n},{text}\n" for n, text in enumerate(references))), "sample:valid"
    )
    assert (
        json.loads(
            run_cli("score", write_file("\n" + "\n".join(references[:5])), "sample:valid", "--max_turns", 5).out
        )["f1"]
        == 100
    )


def test_sheets_character_and_duplicate_rater(run_cli, run_failing_cli, write_file, tmp_path):
    data, system = write_file("id,speaker,text\n1,Tom,a\n1,Maren,b\n"), write_file("c\n", "replies.txt")
    run_cli("sheets", "write", data, "--character", "Maren", "--system", f"x={system}", "--output_dir", tmp_path / "s")
    (tmp_path / "s" / "rater-1 - Copy.csv").touch()
    assert "rater-1 - Copy.csv may be a copy" in run_failing_cli("sheets", "read", tmp_path / "s")
