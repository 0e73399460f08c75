import bz2
import csv
import gzip
import io
import json
import lzma
import random
from dataclasses import replace

import pytest
from helpers import PERSONA, build_assistant_message, build_user_message, write_jsonl

from lmedr.corpora import (
    Dialogue,
    EntailmentPair,
    Utterance,
    load_dialogues,
    load_pairs,
    read_dialogues,
    read_pairs,
    turns_of,
)
from lmedr.corpora.held_out import split_held_out
from lmedr.errors import InputError

WORDS = ["hi", "Café", "a,b", "x;y", 'say "no"', "=1+1", "</s>", "it's", "你好", "7", "{", "a\u2028b"]


def generate_dialogues(rng, alternating):
    def sample_text():
        return " ".join(rng.choices(WORDS, k=rng.randint(1, 4)))

    dialogues = []
    for _ in range(rng.randint(1, 4)):
        roles = ["user", "assistant"] * rng.randint(1, 3)
        if not alternating:
            roles = rng.sample([*roles, "assistant"], len(roles) + 1)
        persona = tuple(f"fact {number}, é." for number in range(rng.randint(0, 3)))
        dialogues.append(Dialogue(persona, tuple(Utterance(role, sample_text()) for role in roles)))
    return dialogues


def format_jsonl(dialogues, rng):
    return "\n\n".join(json.dumps(dialogue.to_json(), ensure_ascii=False) for dialogue in dialogues)


def format_json_array(dialogues, rng):
    rows = [dialogue.to_json() if rng.random() < 0.5 else dialogue.to_json()["messages"] for dialogue in dialogues]
    return json.dumps(rows, indent=rng.choice([None, 2]))


def format_sharegpt(dialogues, rng):
    role_names = {"system": "system", "user": "human", "assistant": "gpt"}
    chats = [
        [
            {"from": role_names[message["role"]], "value": message["content"]}
            for message in dialogue.to_json()["messages"]
        ]
        for dialogue in dialogues
    ]
    return json.dumps([{"conversations": chat} for chat in chats])


def format_csv(dialogues, rng):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=rng.choice(",;\t"), lineterminator="\n")
    writer.writerows(rng.choice([[], [["My dialogues"], []]]))
    writer.writerow(
        rng.choice([["dialogue_id", "turn", "role", "text"], ["Conversation ID", "Turn", " Speaker", "TEXT"]])
    )
    for number, dialogue in enumerate(dialogues):
        rows = [
            [number, turn, message["role"].title(), message["content"]]
            for turn, message in enumerate(dialogue.to_json()["messages"])
        ]
        writer.writerows([*rng.sample(rows, len(rows)), [""] * 4])
    return file.getvalue()


def format_convai2(dialogues, rng):
    lines = []
    for dialogue in dialogues:
        dialogue_lines = [f"your persona: {fact}" for fact in dialogue.persona] + ["partner's persona: i am not shown."]
        dialogue_lines += [
            f"{query.text}\t{reply.text}"
            for query, reply in zip(dialogue.utterances[::2], dialogue.utterances[1::2], strict=True)
        ]
        lines += [f"{number} {line}" for number, line in enumerate(dialogue_lines, 1)]
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("serialize", [format_jsonl, format_json_array, format_sharegpt, format_csv, format_convai2])
def test_round_trip_across_formats(tmp_path, serialize, seed):
    rng = random.Random(seed)
    dialogues = generate_dialogues(rng, alternating=serialize is format_convai2)
    text = (serialize(dialogues, rng) + rng.choice(["", "\n\n"])).replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    text = text.replace(" é", rng.choice([" é", "\xa0é"]))
    suffix, compress = rng.choice([("", bytes), (".gz", gzip.compress), (".BZ2", bz2.compress), (".xz", lzma.compress)])
    path = tmp_path / f"my [1] data.txt{suffix}"
    path.write_bytes(compress(text.encode(rng.choice(["utf-8", "utf-8-sig"]))))
    assert [replace(dialogue, id=None) for dialogue in read_dialogues(path)] == dialogues


@pytest.mark.parametrize("seed", range(40))
def test_corrupted_file_never_crashes(tmp_path, seed):
    rng = random.Random(seed)
    for serialize in (format_jsonl, format_json_array, format_sharegpt, format_csv, format_convai2):
        content = bytearray(serialize(generate_dialogues(rng, alternating=True), rng).encode())
        start = rng.randrange(len(content))
        content[start : start + rng.randint(0, 20)] = rng.choice([b"", b'"', b"\n", b"null", b"[]", b"\xff", b"\t"])
        (path := tmp_path / "damaged").write_bytes(content)
        try:
            assert turns_of(read_dialogues(path))
        except InputError as error:
            assert str(path) in str(error)


def test_convai2_candidates_and_silence(tmp_path):
    (path := tmp_path / "a.txt").write_text("1 your persona: i row.\n2 __SILENCE__\thi\t\tno|yes|hi\n3 ok\tbye\n")
    expected = Utterance("assistant", "hi", ("no", "yes")), Utterance("user", "ok"), Utterance("assistant", "bye")
    assert read_dialogues(path) == [Dialogue(("i row.",), expected)]


def test_transfertransfo_split_selection(tmp_path):
    entries = [
        {"history": ["__ SILENCE __"], "candidates": ["no", "hi"]},
        {"history": ["__ SILENCE __", "hi", "ok"], "candidates": ["yes", "bye"]},
    ]
    splits = {name: [{"personality": [name], "utterances": entries}] for name in ("train", "valid")}
    path = write_jsonl(tmp_path / "a.json", [splits])
    utterances = Utterance("assistant", "hi", ("no",)), Utterance("user", "ok"), Utterance("assistant", "bye", ("yes",))
    assert read_dialogues(path) == [Dialogue(("train",), utterances)]
    assert read_dialogues(path, split="validation") == [Dialogue(("valid",), utterances)]


def test_synthetic_persona_chat_both_sides(tmp_path):
    text = 'user 1 personas,user 2 personas,Best Generated Conversation\n"A.\nB.",C.,"User 1: Hi\n(later)\nUser 2: Yo"'
    (path := tmp_path / "a.csv").write_text(text)
    assert read_dialogues(path) == [
        Dialogue(("A.", "B."), (Utterance("assistant", "Hi"), Utterance("user", "Yo"))),
        Dialogue(("C.",), (Utterance("user", "Hi"), Utterance("assistant", "Yo"))),
    ]


def test_named_speakers_and_inherited_ids(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "id,speaker,text,persona\n1,Tom,Hi,I sail.\n,maren,Ahoy,I row.\n2,Maren,Aye,\n"
    )
    assert read_dialogues(path, character="Maren") == [
        Dialogue(("I row.",), (Utterance("user", "Hi"), Utterance("assistant", "Ahoy")), "1"),
        Dialogue((), (Utterance("assistant", "Aye"),), "2"),
    ]
    with pytest.raises(InputError, match=r"line 2: unknown role 'Tom'.*--character"):
        read_dialogues(path)


def test_avsd_undisclosed_answer_is_excluded(tmp_path):
    exchanges = [{"question": "who ?", "answer": "a man ."}, {"question": "and ?", "answer": "__UNDISCLOSED__"}]
    video = {"image_id": "V", "summary": "he sits . he eats .", "caption": "a room .", "dialog": exchanges}
    dialogues = read_dialogues(write_jsonl(tmp_path / "a.json", [{"dialogs": [video]}]))
    assert dialogues[0].persona == ("he sits .", "he eats .", "a room .")
    assert [turn.reply.text for turn in turns_of(dialogues)] == ["a man ."]


def test_skipped_records_are_counted(tmp_path, run_cli):
    chats = [
        [PERSONA, build_user_message("Hi"), build_user_message(" "), build_assistant_message("Yo")],
        [build_user_message("Anyone?")],
        [build_user_message("Hello?")],
    ]
    out, err = run_cli("data", write_jsonl(tmp_path / "a.jsonl", [{"messages": chat} for chat in chats]))
    assert json.loads(out)["dialogues"] == 1
    assert "empty messages: 1" in err and "without a reply by the assistant: 2" in err


VALID_LINE = json.dumps({"messages": [build_user_message("a"), build_assistant_message("b")]}).encode() + b"\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", None, "no such file"),
        ("a.jsonl", b" \n\n", "is empty"),
        ("a.jsonl", VALID_LINE + VALID_LINE[:-9], "line 2, column .*not valid JSON"),
        ("a.jsonl", VALID_LINE[:-3] + b"\n" + VALID_LINE, "line 1, column .*not valid JSON"),
        ("a.jsonl", VALID_LINE + b'{"prompt": "a"}', "line 2: no dialogue"),
        ("a.jsonl", VALID_LINE + VALID_LINE.replace(b'"b"', b"null"), "line 2: a message's content must be text"),
        ("a.jsonl", VALID_LINE + VALID_LINE.replace(b'"b"', b'"\xe9"'), "line 2: not UTF-8"),
        ("a.jsonl", VALID_LINE.decode().encode("utf-16"), "line 1: not UTF-8"),
        ("a.jsonl.gz", gzip.compress(VALID_LINE * 99)[:-20], "cannot be read"),
        ("a.json", b"[" + VALID_LINE + b", 3]", "item 2: expected an object"),
        ("a.txt", b"1 a\tb\n2 no tab here\n", "line 2: expected a query, a tab"),
        ("a.txt", b"1 a\tb\n3 c\td\n", "line 2: numbered 3 after 1"),
        ("a.txt", b"Dear diary\n", "line 1: unsupported format"),
        ("a.csv", b"id,role,text\n1,user,Hi, you\n", "line 2: more cells"),
        ("a.csv", b'id,role,text\n1,user,"Hi\n1,bot,Yo\n', "line 2: not valid CSV"),
        ("a.csv", b"dialogue_id,role,text\n1,user,Hi\n2,bot,Yo\n", "a unique id"),
        ("a.csv", b"id,role,text\n1,user,Hi\n1,bot,Yo\nTotal,,\n", "line 4: the role is empty"),
        ("a.csv", b"id,role,text\n1,user,\n1,bot,\n", "2 messages are empty"),
        ("a.jsonl", b"```json\n" + VALID_LINE + b"```", "line 1: a Markdown code fence"),
        ("a.xlsx", b"PK", "save it as CSV"),
        ("a.jsonl", b'{"premise": "a", "hypothesis": "b"}', "contains entailment pairs"),
    ],
)
def test_error_names_file_and_location(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_dialogues(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        '[{"sentence1": "a", "sentence2": "b", "label": "positive"}, '
        '{"sentence1": "c", "sentence2": "d", "label": "negative"}]',
        '{"sentence1": "a", "sentence2": "b", "gold_label": "entailment"}\n{"sentence1": "x", "sentence2": "y", '
        '"gold_label": "-"}\n{"sentence1": "c", "sentence2": "d", "gold_label": "contradiction"}',
        "Premise;Hypothesis;Label\na;b;Entailment\n;;\nc;d;CONTRADICTION\n",
    ],
)
def test_read_pairs_formats(tmp_path, text):
    (path := tmp_path / "pairs").write_text(text)
    assert read_pairs(path) == [EntailmentPair("a", "b"), EntailmentPair("c", "d", "contradiction")]


@pytest.mark.parametrize(
    ("labels", "message"), [([{"label": 0}], "unknown label 0"), ([{"label": "neutral"}, {}], "all or none")]
)
def test_ambiguous_labels_are_rejected(tmp_path, labels, message):
    with pytest.raises(InputError, match=message):
        read_pairs(write_jsonl(tmp_path / "a", [{"premise": "a", "hypothesis": "b", **label} for label in labels]))


def test_datasets_match_records(tmp_path):
    load_dialogues("sample:valid").to_json(tmp_path / "a.jsonl")
    assert read_dialogues(tmp_path / "a.jsonl") == read_dialogues("sample:valid")
    assert load_pairs("sample:pairs").to_list() == [pair.to_json() for pair in read_pairs("sample:pairs")]


@pytest.mark.parametrize(
    ("file", "summary"),
    [
        ("convai2/valid_self_original.txt.gz", {"dialogues": 1000, "turns": 7801, "turns_with_candidates": 7801}),
        ("avsd/valid_set4DSTC7-AVSD.json.gz", {"dialogues": 1787, "turns": 17870}),
        ("dnli/dialogue_nli_train.jsonl.gz", {"pairs": 8307, "entailed": 2718}),
        ("mnli/multinli_1.0_train.jsonl.gz", {"pairs": 29945, "entailed": 10082}),
    ],
)
def test_real_corpus_sizes(data_directory, run_cli, file, summary):
    assert json.loads(run_cli("data", data_directory / file).out).items() >= summary.items()


@pytest.mark.parametrize(
    "file", ["convai2_both.txt", "convai2_none.txt", "transfertransfo.json", "Synthetic-Persona-Chat_valid.csv.gz"]
)
def test_real_layout_dump_round_trip(data_directory, run_cli, tmp_path, file):
    (tmp_path / "dump").write_text(run_cli("data", data_directory / "layouts" / file, "--dump").out)
    assert read_dialogues(tmp_path / "dump") == read_dialogues(data_directory / "layouts" / file)


def test_mirrored_dialogues_held_out_together(data_directory):
    dialogues = read_dialogues(data_directory / "convai2/train_self_original_no_cands.txt.gz")
    assert (len(dialogues), len(turns_of(dialogues))) == (17_878, 131_438)
    held_out_ids = {id(dialogue) for dialogue in split_held_out(dialogues, 4000)[1]}
    assert len(held_out_ids) >= 8000
    assert all(
        (id(dialogue) in held_out_ids) == (id(mirrored_dialogue) in held_out_ids)
        for dialogue, mirrored_dialogue in zip(dialogues, dialogues[8939:], strict=False)
    )
