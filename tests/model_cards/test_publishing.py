import base64
import json
import shutil
from http.server import BaseHTTPRequestHandler

import pytest
from helpers import assert_same_weights
from huggingface_hub import constants

from lmedr.model_cards.publishing import create_repository
from lmedr.runtime.loading import load_model


@pytest.fixture
def hub(start_http_server, monkeypatch):
    """Serve a mock Hub that accepts every file inline, and return its repository, branches and files."""
    hub_state = {"files": {}, "branches": {"main"}, "existing_visibility": None}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            """Grant read access to any token, and write access only to `secret-token`."""
            is_authorized = (
                "auth-check/write" not in self.path or self.headers["Authorization"] == "Bearer secret-token"
            )
            self.send_response(200 if is_authorized else 403)
            self.end_headers()
            visibility = hub_state["existing_visibility"] or hub_state.get("repository", {}).get("visibility")
            self.wfile.write(json.dumps({"id": "me/keeper", "private": visibility == "private"}).encode())

        def do_POST(self):
            body, status, response = self.rfile.read(int(self.headers["Content-Length"])), 200, {}
            is_duplicate = self.path == "/api/repos/create" and hub_state["existing_visibility"]
            if is_duplicate or self.headers["Authorization"] == "Bearer reading-token":
                status, response = 409, {"error": "You already created this model repo", "url": f"{url}/me/keeper"}
            elif self.headers["Authorization"] != "Bearer secret-token":
                status, response = 401, {"error": "Invalid credentials"}
            elif self.path == "/api/repos/create":
                hub_state["repository"], response = json.loads(body), {"url": f"{url}/me/keeper"}
            elif "/preupload/" in self.path:
                inline = {"uploadMode": "regular", "shouldIgnore": False}
                response = {"files": [{"path": file["path"], **inline} for file in json.loads(body)["files"]]}
            elif "/branch/" in self.path:
                hub_state["branches"].add(self.path.rpartition("/")[2])
            elif self.path in [f"/api/models/me/keeper/commit/{branch}" for branch in hub_state["branches"]]:
                files = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
                hub_state["files"] |= {file["path"]: base64.b64decode(file["content"]) for file in files}
                response = {"commitUrl": f"{url}/me/keeper/commit/{'0' * 40}", "commitOid": "0" * 40}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(response).encode())

        def log_message(self, *arguments):
            pass

    url = start_http_server(Handler)
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    return hub_state


def test_push_uploads_only_model_files(run_cli, hub, train_flags, tmp_path):
    (output_directory := tmp_path / "keeper").mkdir()
    (train_file := output_directory / "private-diary.jsonl").write_text(run_cli("data", "sample:train", "--dump").out)
    push_flags = ["--push_to_hub", "--hub_token", "secret-token", "--save_total_limit", 1]
    run_cli(*train_flags, "--train_file", train_file, "--output_dir", output_directory, *push_flags)

    assert hub["repository"]["name"] == "keeper"
    assert hub["repository"].get("private") or hub["repository"]["visibility"] == "private"
    assert {name.rpartition(".")[2] for name in hub["files"]} == {"json", "py", "safetensors", "md", "txt", "jinja"}
    assert "run.json" not in hub["files"] and b'"me/keeper"' in hub["files"]["README.md"]
    secrets = [str(tmp_path.parent).encode(), b"private-diary", b"secret-token"]
    assert not any(secret in content for content in hub["files"].values() for secret in secrets)
    assert not any(b"secret-token" in path.read_bytes() for path in output_directory.rglob("*") if path.is_file())
    (download_directory := tmp_path / "fetched").mkdir()
    for name, content in hub["files"].items():
        (download_directory / name).write_bytes(content)
    assert_same_weights(download_directory, output_directory)
    assert load_model(str(download_directory))[1].max_history == 7


@pytest.mark.parametrize("token", ["wrong", "reading-token"])
def test_unauthorized_token_fails_before_training(run_failing_cli, hub, train_flags, tmp_path, token):
    assert "hf auth login" in run_failing_cli(
        *train_flags, "--output_dir", tmp_path, "--push_to_hub", "--hub_token", token
    )
    assert not (tmp_path / "run.json").exists()


@pytest.mark.parametrize("visibility_flags", [["--hub_private_repo", "true"], []])
def test_public_repository_fails_before_training(run_failing_cli, hub, train_flags, tmp_path, visibility_flags):
    hub["existing_visibility"] = "public"
    push_flags = ["--push_to_hub", "--hub_token", "secret-token", "--hub_revision", "new", *visibility_flags]
    error = run_failing_cli(*train_flags, "--output_dir", tmp_path, *push_flags)
    assert "me/keeper exists and is public" in error and "--hub_private_repo false" in error
    assert not (tmp_path / "run.json").exists() and not hub["files"] and hub["branches"] == {"main"}


@pytest.mark.parametrize(("visibility", "private"), [("public", False), ("private", True), ("private", False)])
def test_existing_repository_is_accepted(hub, visibility, private):
    hub["existing_visibility"] = visibility
    assert create_repository("me/keeper", "secret-token", private, None) == "me/keeper"


def test_push_finished_run_skips_training(run_cli, hub, train_flags, lmedr_directory, tmp_path):
    output_directory = shutil.copytree(lmedr_directory, tmp_path / "keeper")
    stderr = run_cli(*train_flags, "--output_dir", output_directory, "--push_to_hub", "--hub_token", "secret-token").err
    assert (
        "already contains" in stderr
        and hub["files"]["model.safetensors"] == (lmedr_directory / "model.safetensors").read_bytes()
    )


def test_push_updates_card_and_creates_branch(run_cli, hub, train_flags, lmedr_directory, tmp_path):
    output_directory = shutil.copytree(lmedr_directory, tmp_path / "model")
    push_flags = [
        *("--push_to_hub", "--hub_token", "secret-token"),
        *("--hub_model_id", "me/keeper", "--hub_revision", "new"),
    ]
    run_cli(*train_flags, "--output_dir", output_directory, *push_flags)
    assert b'"me/keeper"' in hub["files"]["README.md"] and b"pipeline_tag" not in hub["files"]["README.md"]
    assert (output_directory / "README.previous.md").read_bytes() == (lmedr_directory / "README.md").read_bytes()


def test_push_warns_about_persona(run_cli, hub, train_flags, tmp_path):
    push_flags = ["--push_to_hub", "--hub_token", "secret-token", "--output_dir", tmp_path / "keeper"]
    stderr = run_cli(*train_flags, "--train_file", "sample:keeper", "--max_steps", 1, *push_flags).err
    assert "persona is uploaded to me/keeper" in stderr and b"Gull Rock" in hub["files"]["config.json"]
    assert stderr.index("persona is uploaded") < stderr.index("training on")
