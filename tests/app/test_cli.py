import io
import shutil
import subprocess
import sys
import zipfile

import pytest
from helpers import ROOT, build_assistant_message, build_user_message, run_python

from lmedr import PersonaChatPipeline
from lmedr.runtime.hardware import optimize_for_latency
from lmedr.runtime.loading import load_model


def test_text_commands_skip_torch_import(run_cli, tmp_path):
    (replies_path := tmp_path / "replies.txt").write_text(run_cli("data", "sample:valid", "--replies").out)
    code = """
import contextlib, sys
from lmedr.app.cli import main
with contextlib.suppress(SystemExit):
    main(["--help"])
main(["data", "sample:valid"]), main(["data", "sample:pairs"]), main(["score", sys.argv[1], "sample:valid"])
print("torch" in sys.modules)
"""
    stdout = run_python(code, replies_path)
    assert all(part in stdout for part in ("usage: lmedr", '"turns": 48', '"entailed": 192', '"f1": 100.0'))
    assert stdout.endswith("False\n")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ([], "required: COMMAND"),
        (["data", "absent.txt"], "absent.txt: no such file"),
        (["data", "."], "cannot be read"),
        (["data", "sample:valid", "--dunp"], "unexpected --dunp"),
        (["evaluate", "./absent", "sample:valid", "--output_dir", "out"], "./absent: cannot load a model"),
        (["evaluate", "./absent", "absent.txt", "--output_dir", "out"], "absent.txt: no such file"),
        (["evaluate", "m", "d", "--output_dir", "out", "--max_turns", "0"], "integer >= 1"),
        (["judge", "--output_dir", "out", "--learning_rate", "nan"], "expected a finite number"),
        (["chat", "."], "no config.json"),
    ],
)
def test_user_error_prints_one_line(run_failing_cli, command, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in run_failing_cli(*command)


def test_train_help_lists_flags(run_cli, capsys):
    with pytest.raises(SystemExit) as exit_info:
        run_cli("train", "--help")
    assert exit_info.value.code == 0 and "--nli_batch_size" in capsys.readouterr().out


def test_piped_chat_keeps_history(run_cli, lmedr_directory, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\xef\xbb\xbfHi!\r\n\nAny </s> pets?")))
    lines = run_cli(
        "chat", lmedr_directory, "--persona", "I row.", "--persona", "I knit.", "--decoding", "beam"
    ).out.splitlines()
    pipeline, messages = (
        PersonaChatPipeline(*load_model(str(lmedr_directory))),
        [{"role": "system", "content": "I row.\nI knit."}],
    )
    optimize_for_latency(pipeline.model)
    for query, line in zip(["Hi!", "", "Any </s> pets?"], lines, strict=True):
        messages = pipeline([*messages, build_user_message(query)])[0]["generated_text"]
        assert messages[-1] == build_assistant_message(line)


def test_chat_rejects_oversized_line(run_cli, lmedr_directory, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stdin_buffer := io.BytesIO(b"a" * 5_000_000)))
    with pytest.raises(SystemExit):
        run_cli("chat", lmedr_directory)
    assert capsys.readouterr().err.endswith("at most 100,000 characters\n") and stdin_buffer.tell() < 500_000


def test_wheel_contents_and_demo_training(bart_directory, tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info", "node_modules")
    )
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name.partition("/")[0].partition("-")[0] for name in wheel.namelist()} == {"lmedr"}
        assert not any("tests/" in name or "benchmarks/" in name for name in wheel.namelist())
        for name in ("character", "personachat"):
            members = [member for member in wheel.infolist() if member.filename.startswith(f"lmedr/bundled/{name}/")]
            assert 14e6 < sum(member.file_size for member in members) < 16e6
        assert {"lmedr/corpora/exercises/topics.yaml", "lmedr/app/server/page/page.js"} <= set(wheel.namelist())
        export_files = {"lmedr/app/server/page/browser/worker.js", "lmedr/families/onnx_export/chat_template.jinja"}
        assert export_files <= set(wheel.namelist())
        wheel.extractall(install_directory := tmp_path / "installed")
    code = "import lmedr.app.cli, sys; lmedr.app.cli.main(sys.argv[1:]); print(lmedr.__file__)"
    flags = ["--model_name_or_path", bart_directory, "--max_steps", 2, "--output_dir", tmp_path / "out"]
    assert run_python(code, "train", "demo", *flags, cwd=install_directory).startswith(str(install_directory))
    assert (tmp_path / "out" / "README.md").exists()
