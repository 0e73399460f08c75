"""Run an ONNX export in Node.js and in Chromium, with the libraries in `node_modules` and no network."""

import json
import re
import shutil
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, BrowserContext, Route, sync_playwright

ROOT = Path(__file__).parents[1]
NODE_MODULES = ROOT / "node_modules"
SCRIPT_PATH = Path(__file__).with_name("generate_replies.js")
CDN_URL_PATTERN = re.compile(r"https://cdn\.jsdelivr\.net/npm/(.+)@([^/]+)/(.+)")
CHROMIUM_FLAGS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
NODE_PROGRAM = f"""
import {{ json }} from "node:stream/consumers";
import * as library from "@huggingface/transformers";
import {{ generateReplies }} from "{SCRIPT_PATH.as_uri()}";
library.env.allowRemoteModels = false;
console.log(JSON.stringify(await generateReplies(library, await json(process.stdin))));
"""
BROWSER_PROGRAM = """async (job) => {
  const library = await import((await (await fetch("page.json")).json()).libraryUrl);
  Object.assign(library.env, { allowLocalModels: true, allowRemoteModels: false, useBrowserCache: false });
  return (await import("/generate_replies.js")).generateReplies(library, job);
}"""

type Conversations = Sequence[Sequence[Mapping[str, str]]]


def run_node(program: str, input_text: str = "") -> str:
    """Run `program` as an ES module, and return its standard output."""
    command = ["node", "--input-type=module", "--eval", program]
    return subprocess.run(command, input=input_text, stdout=subprocess.PIPE, text=True, cwd=ROOT, check=True).stdout


def generate_in_node(directory: Path, conversations: Conversations, **options: Any) -> list[dict[str, Any]]:
    """Return the results of `generate_replies.js`. `options` are passed to `generate`."""
    job = {"path": str(directory.resolve()), "conversations": conversations, "options": options}
    return json.loads(run_node(NODE_PROGRAM, json.dumps(job)))


def generate_in_chromium(
    browser: Browser, directory: Path, conversations: Conversations, **options: Any
) -> list[dict[str, Any]]:
    """Return the results of `generate_replies.js`. WebAssembly uses one thread, since the page is not isolated."""
    with serve_directory(directory) as url, create_context(browser) as context:
        context.route("**/generate_replies.js", lambda route: route.fulfill(path=SCRIPT_PATH))
        page = context.new_page()
        page.goto(f"{url}page.json")
        return page.evaluate(BROWSER_PROGRAM, {"path": "/", "conversations": conversations, "options": options})


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)


@contextmanager
def create_context(browser: Browser) -> Iterator[BrowserContext]:
    """Yield a browser context in which the CDN's URLs redirect to the same versions in `node_modules`."""
    cors_headers = {"access-control-allow-origin": "*"}

    def redirect_request(route: Route) -> None:
        package_name, version, path = CDN_URL_PATTERN.findall(route.request.url)[0]
        if json.loads((NODE_MODULES / package_name / "package.json").read_text("utf-8"))["version"] == version:
            route.fulfill(status=302, headers=cors_headers | {"location": f"{url}{package_name}/{path}"})
        else:
            route.fulfill(status=404)

    with serve_directory(NODE_MODULES, cors_headers) as url, browser.new_context() as context:
        context.route(CDN_URL_PATTERN, redirect_request)
        yield context


@contextmanager
def serve_directory(directory: Path, headers: Mapping[str, str] | None = None) -> Iterator[str]:
    """Serve `directory` on the loopback address with additional `headers`, and yield its URL."""

    class FileHandler(SimpleHTTPRequestHandler):
        def end_headers(self) -> None:
            for name, value in (headers or {}).items():
                self.send_header(name, value)
            super().end_headers()

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(FileHandler, directory=str(directory))) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
