import hashlib
import io
import tarfile
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler

import datasets
import pytest
from helpers import build_assistant_message, build_user_message, write_jsonl

from lmedr.corpora import EntailmentPair, read_dialogues, read_pairs, sources
from lmedr.errors import InputError


def build_convai2_archive():
    buffer, text = io.BytesIO(), b"1 hi\thello\n"
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name in ("train_self_original.txt", "./valid_self_original.txt"):
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    return buffer.getvalue()


@pytest.fixture
def host_corpus(start_http_server, tmp_path, monkeypatch):
    """Return a function that serves `bodies` in order as a corpus's archive, and returns the list of unsent ones."""
    monkeypatch.setattr(sources, "get_cache_directory", lambda name: tmp_path)

    def serve_corpus(corpus, archive_bytes, *bodies):
        pending_bodies = list(bodies)

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = pending_bodies.pop(0)
                self.send_response(200 if body else 404)
                self.send_header("Content-Length", str(len(archive_bytes)))
                self.end_headers()
                self.wfile.write(body)

        original_archive = sources.ARCHIVES[corpus]
        urls = tuple(f"{start_http_server(Handler)}/{url.rpartition('/')[2]}" for url in original_archive.urls)
        monkeypatch.setitem(
            sources.ARCHIVES,
            corpus,
            replace(original_archive, urls=urls, sha256=hashlib.sha256(archive_bytes).hexdigest()),
        )
        return pending_bodies

    return serve_corpus


def test_download_is_cached_with_progress(host_corpus, capsys):
    archive_bytes = build_convai2_archive()
    pending_bodies = host_corpus("convai2", archive_bytes, archive_bytes, archive_bytes)
    for part in ("train", "valid", "train"):
        assert read_dialogues(f"convai2:{part}_self_original")[0].utterances[1].text == "hello"
    assert len(pending_bodies) == 1 and "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    "corrupt",
    [lambda archive_bytes: archive_bytes[:40], lambda archive_bytes: archive_bytes[::-1], lambda archive_bytes: b""],
)
def test_failed_download_is_not_cached(host_corpus, corrupt):
    archive_bytes = build_convai2_archive()
    host_corpus("convai2", archive_bytes, corrupt(archive_bytes), corrupt(archive_bytes), archive_bytes)
    with pytest.raises(
        InputError, match=r"get train_self_original.txt from http://127.*tgz and pass it to --train_file"
    ):
        read_dialogues("convai2:train_self_original", flag="--train_file")
    assert len(read_dialogues("convai2:train_self_original")) == 1


def test_download_falls_back_to_mirror(host_corpus):
    archive_bytes = build_convai2_archive()
    host_corpus("convai2", archive_bytes, b"", archive_bytes)
    assert len(read_dialogues("convai2:train_self_original")) == 1


def test_mnli_is_extracted_from_zip(host_corpus):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(
            "multinli_1.0/multinli_1.0_train.jsonl", '{"sentence1": "a", "sentence2": "b", "gold_label": "neutral"}'
        )
    host_corpus("mnli", buffer.getvalue(), buffer.getvalue())
    assert read_pairs("mnli:train") == [EntailmentPair("a", "b", "neutral")]


def test_avsd_error_names_download_url(run_failing_cli, tmp_path):
    message = run_failing_cli("train", "avsd", "--output_dir", tmp_path)
    assert all(part in message for part in ("train_set4DSTC7-AVSD.json", "github.com/hudaAlamri", "--train_file"))


def test_hub_dataset_split_selection(tmp_path):
    """`datasets` loads a local directory in the same way as a Hub repository."""
    for split in ("train", "validation", "test"):
        write_jsonl(
            tmp_path / f"{split}.jsonl", [{"messages": [build_user_message("Hi"), build_assistant_message(split)]}]
        )
    assert read_dialogues(f"hub:{tmp_path}")[0].utterances[1].text == "train"
    assert read_dialogues(f"hub:{tmp_path}", split="validation")[0].utterances[1].text == "validation"
    assert read_dialogues(f"hub:{tmp_path}:test")[0].utterances[1].text == "test"
    with pytest.raises(InputError, match="cannot load split 'other'"):
        read_dialogues(f"hub:{tmp_path}:other")


def test_hub_class_labels_use_names(tmp_path):
    rows = datasets.Dataset.from_dict({"premise": ["a", "c"], "hypothesis": ["b", "d"], "label": [2, -1]})
    class_label = datasets.ClassLabel(names=["contradiction", "neutral", "entailment"])
    rows.cast_column("label", class_label).to_parquet(tmp_path / "train.parquet")
    assert read_pairs(f"hub:{tmp_path}") == [EntailmentPair("a", "b")]
