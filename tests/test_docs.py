"""Run the docs' code examples on tiny models, and validate their commands and links."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, load_saved_weights

from lmedr.app.cli import build_parser
from lmedr.train.parsing import parse_train_arguments

README = ROOT / "README.md"
MANUAL_PAGES = sorted((ROOT / "docs").glob("*.md"))
PAGES = [README, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", ROOT / "model_cards" / "README.md", *MANUAL_PAGES]
TUTORIAL = ROOT / "docs" / "tutorial.md"
EXTENDING = ROOT / "docs" / "extending.md"
MODEL = ROOT / "docs" / "model.md"
SERVER = ROOT / "docs" / "server.md"  # Its examples are run by the server's tests.
SNIPPET_PAGES = ["README.md", "chat.md", "data.md", "evaluation.md", "model.md", "rorepo.md"]


def extract_code_blocks(page, language):
    code_blocks = re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    assert code_blocks, f"{page.name} has no {language} block"
    return code_blocks


def run_python_blocks(page):
    namespace = {}
    for code in extract_code_blocks(page, "python"):
        exec(code, namespace)


def run_shell(script):
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": search_path}
    process = subprocess.run(["bash", "-ec", script], env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process


def search_pages(pattern):
    """Return `(page, match)` for each match of `pattern`, after joining shell line continuations."""
    return [(page, match) for page in PAGES for match in re.findall(pattern, page.read_text().replace("\\\n", " "))]


@pytest.fixture
def workspace(bart_directory, lmedr_directory, rorepo_directory, cased_character_directory, tmp_path, monkeypatch):
    """Change to a directory that has a tiny model at each path that the docs use."""
    shutil.copytree(cased_character_directory, tmp_path / "bundled" / "character")
    monkeypatch.setattr("lmedr.runtime.bundled.BUNDLED_DIRECTORY", tmp_path / "bundled")
    model_directories = {
        "facebook/bart-base": bart_directory,
        "runs/demo": lmedr_directory,
        "runs/rorepo": rorepo_directory,
    }
    for documented_path, source_directory in model_directories.items():
        shutil.copytree(source_directory, tmp_path / documented_path)
    monkeypatch.chdir(tmp_path)


def test_all_python_snippets_are_covered():
    pages_with_python = {page.name for page in PAGES if "```python" in page.read_text()}
    assert pages_with_python == {*SNIPPET_PAGES, TUTORIAL.name, EXTENDING.name, SERVER.name}


@pytest.mark.parametrize("page_name", SNIPPET_PAGES)
def test_python_snippets_run(workspace, page_name, capsys):
    run_python_blocks(next(page for page in PAGES if page.name == page_name))
    assert capsys.readouterr().out


def test_stock_evaluation_matches_lmedr_evaluate(workspace, run_cli):
    namespace = {}
    exec(next(code for code in extract_code_blocks(MODEL, "python") if "compute_metrics" in code), namespace)
    run_cli("evaluate", "runs/demo", "sample:valid", "--fp32", "--output_dir", "scores")
    expected = json.loads(Path("scores/metrics.json").read_text())["ppl"]
    assert namespace["metrics"]["eval_ppl"] == pytest.approx(expected, rel=1e-4)


def test_subclass_example_trains_and_compares(workspace):
    subclass_code, training_code = extract_code_blocks(EXTENDING, "python")
    assert len(subclass_code.splitlines()) < 40
    Path("gated.py").write_text(subclass_code)
    Path("train_gated.py").write_text(training_code)
    process = run_shell("python train_gated.py\n" + "".join(extract_code_blocks(EXTENDING, "sh")))

    log = json.loads(Path("runs/gated/run.json").read_text())["log"]
    assert {entry["stage"] for entry in log if "gate_loss" in entry} == {1, 2}
    assert {"gate.weight", "extra_memory.slots"} <= load_saved_weights("runs/gated").keys()
    assert json.loads(Path("runs/gated-valid/metrics.json").read_text())["model_class"] == "gated.Gated"
    table = Path("runs/comparison/table.md").read_text()
    assert table in process.stdout
    assert [row.split()[1] for row in table.splitlines()[2:]] == ["baseline", "gated"]
    assert "(p = " in table.splitlines()[3]


def test_tutorial_runs_end_to_end(workspace, cased_character_directory, capsys):
    script = "".join(extract_code_blocks(TUTORIAL, "sh")).replace("bundled:character", str(cased_character_directory))
    process = run_shell(script)
    assert '"dialogues": 50' in process.stdout
    assert len(process.stdout.splitlines()) == 3
    assert "holding out 5 dialogues" in process.stderr
    assert "the persona is saved with the model" in process.stderr
    run_python_blocks(TUTORIAL)
    assert capsys.readouterr().out


def test_documented_commands_parse():
    # Usage synopses, redirections and commands with shell variables cannot be parsed as written.
    commands = search_pages(r"(?m)(?:^ *|`)lmedr ([^`\n\[>#$]*--output_dir[^`\n\[>#$]*)(?:#.*|$|`)")
    assert {command.split()[0] for _, command in commands} >= {"train", "evaluate", "ablate", "compare", "judge"}
    for _, command in commands:
        argv = shlex.split(command)
        _, remaining_arguments = build_parser().parse_known_args(argv)
        if argv[0] in ("train", "ablate", "compare"):
            parse_train_arguments([*remaining_arguments, "--train_file", "sample:train", "--output_dir", "out"])
        else:
            assert not remaining_arguments, command


def test_relative_links_resolve():
    links = search_pages(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
    readme_targets = {path for page, (path, _) in links if page == README}
    assert readme_targets >= {f"docs/{page.name}" for page in MANUAL_PAGES}
    for page, (path, anchor) in links:
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name} links to missing file {path}"
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in anchors, f"{page.name} links to missing heading {path}#{anchor}"


def test_documented_source_files_exist():
    file_names = {name for _, name in search_pages(r"`([\w/]+\.py)`")} - {"gated.py"}
    source_paths = [str(path) for path in ROOT.rglob("*.py") if ".venv" not in path.parts]
    assert "modeling_lmedr.py" in file_names
    assert not [name for name in file_names if not any(path.endswith(f"/{name}") for path in source_paths)]
