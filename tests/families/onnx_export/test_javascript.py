"""The export in unchanged transformers.js, in Node.js and in Chromium."""

import itertools
import json
import re
import shutil
from urllib.parse import urlsplit

import pytest
from helpers import CONVERSATIONS, PERSONA, ROOT, build_assistant_message, build_user_message
from playwright.sync_api import expect

from lmedr.benchmarks import javascript_runtimes as runtimes
from lmedr.model_cards.writer import SPACE_METADATA
from lmedr.models.generation import ReplyGenerator
from lmedr.models.text_style import TextStyle

pytestmark = [pytest.mark.usefixtures("transformers_js"), pytest.mark.filterwarnings("ignore:an input is truncated")]
expect.set_options(timeout=60_000)

TEXTS = [
    "a </s> b<query>c <mask> <<s>> <\t/s> <latent><persona><response><pad><unk>",
    "  tabs\tand\r\nlines\x0b\x0c\x1c\x1f\x85\xa0\u2028\u3000end \ufeff kept\u200b ",
    "Ça va? İstanbul, ΟΔΟΣ 🐐 你好 {{ 1 }} $& \\n",
    "I don’t know (really): “it's” 3.5, or 1,000; U.S.A. and a Ph.D. too!",
    "Mail Bo@Example.com, or see https://example.com/a?b=c. hi.how are you.re notes.txt",
    "I keep goats.\nI am 52\nSpaced .\nWait...\n(Aside).\nReally?\nI like café\n.",
    "__SILENCE__",
    " \n",
]
STYLES = {
    "plain": TextStyle(),
    "personachat": TextStyle(lowercase=True, spaced_punctuation=True, attached_persona_stop=True),
    "avsd": TextStyle(lowercase=True, spaced_punctuation=True, split_contractions=True),
}
LONG_CONVERSATION = [PERSONA, *[build_user_message("Tell me about the goats. " * 12)] * 3]

RECORD_PROGRESS_SCRIPT = """
window.progressValues = [];
new MutationObserver((records) => progressValues.push(...records.map(({ oldValue }) => Number(oldValue))))
  .observe(document, { subtree: true, attributeFilter: ["value"], attributeOldValue: true });
"""


@pytest.fixture(scope="module")
def browser():
    if shutil.which("chromium") is None:
        pytest.skip("chromium is not on PATH")
    with runtimes.launch_chromium() as browser:
        yield browser


def generate_in_python(model, tokenizer, conversations):
    """Return the greedy token ids of each reply, with the model's default persona and no retrieval."""
    generator = ReplyGenerator(model, tokenizer)
    contexts = [generator.build_context(messages, recall=False) for messages in conversations]
    return [model.generate(**tokenizer.encode_conversations([context.messages]))[0].tolist() for context in contexts]


@pytest.mark.parametrize("style", STYLES)
def test_chat_template_matches_tokenizer(export_tiny_model, style):
    _, tokenizer, directory = export_tiny_model(style=STYLES[style])
    conversations = [
        [{"role": "system", "content": text}, build_user_message(text), build_assistant_message(text), PERSONA]
        for text in TEXTS
    ]
    if style == "plain":  # Every order of roles, up to twice `max_history`.
        orders = [roles for count in range(7) for roles in itertools.product(("user", "assistant"), repeat=count)]
        conversations += [[{"role": role, "content": f"m{i}"} for i, role in enumerate(roles)] for roles in orders]
    results = runtimes.generate_in_node(directory, conversations, max_new_tokens=1)
    for messages, result in zip(conversations, results, strict=True):
        expected = tokenizer.apply_chat_template([messages], max_length=10_000)["input_ids"][0]
        assert tokenizer.convert_ids_to_tokens(result["input_ids"]) == tokenizer.convert_ids_to_tokens(expected)


@pytest.mark.parametrize("runtime", ["node", "chromium"])
def test_greedy_tokens_match_python(character_export, runtime, request):
    model, tokenizer, directory = character_export
    conversations = [*CONVERSATIONS, LONG_CONVERSATION]
    if runtime == "node":
        results = runtimes.generate_in_node(directory, conversations)
    else:
        results = runtimes.generate_in_chromium(request.getfixturevalue("browser"), directory, conversations)
    expected = generate_in_python(model, tokenizer, conversations)
    assert len(results[-1]["input_ids"]) > tokenizer.model_max_length
    assert len(set(map(tuple, expected))) > 2
    assert [result["output_ids"] for result in results] == expected


@pytest.mark.parametrize("source", ["card", "docs"])
def test_documented_snippet_prints_reply(character_export, source):
    model, tokenizer, directory = character_export
    page_path = directory / "README.md" if source == "card" else ROOT / "docs" / "browser.md"
    snippet = re.search(r"```js\n(.*?)```", page_path.read_text(), re.DOTALL)[1]
    snippet = re.sub(r'(?<=const path = )"[^"]*"', json.dumps(str(directory)), snippet)
    messages = [PERSONA, build_user_message("Hi! What do you do for a living?")]
    (expected,) = tokenizer.decode_replies(generate_in_python(model, tokenizer, [messages]))
    assert runtimes.run_node(snippet).split() == expected.split()


def send_message(page, text):
    page.get_by_label("Your message").fill(text)
    page.get_by_label("Your message").press("Enter")


def test_page_replies_without_server(character_export, browser, tmp_path):
    model, tokenizer, directory = character_export
    markup = "<b>Hi</b> </s>"
    messages = [build_assistant_message("Ahoy!"), build_user_message(markup)]
    (expected,) = tokenizer.decode_replies(generate_in_python(model, tokenizer, [messages]))
    with (
        runtimes.serve_directory(directory.parent, SPACE_METADATA["custom_headers"]) as url,
        runtimes.create_context(browser) as context,
    ):
        requests, script_errors = [], []
        context.on("request", lambda request: requests.append(request))
        context.on("weberror", lambda event: script_errors.append(event.error))
        page = context.new_page()
        page.add_init_script(RECORD_PROGRESS_SCRIPT)
        page.goto(f"{url}export/")
        expect(page.get_by_label("Persona")).to_have_value(model.config.persona)
        send_message(page, markup)
        expect(page.locator(".query, .reply")).to_have_text(["Ahoy!", markup, expected])
        expect(page.locator("#download")).to_be_hidden()
        progress_values = page.evaluate("[...progressValues, document.querySelector('progress').value]")
        assert any(0 < value < 1 for value in progress_values) and progress_values[-1] == 1, progress_values
        assert {request.method for request in requests} == {"GET"}
        assert {urlsplit(request.url).hostname for request in requests} <= {"127.0.0.1", "cdn.jsdelivr.net", None}

        requests.clear()
        page.get_by_role("button", name="Retry").click()
        expect(page.locator(".reply")).to_have_count(2)
        expect(page.locator(".reply").last).not_to_have_text(expected)
        send_message(page, "goats " * 300)
        expect(page.get_by_text("read only part of them").first).to_be_visible()
        assert not [request.url for request in requests]

        for file_name, expected_notice in {"card.json": "card.json was not loaded", "facts.txt": "Loaded"}.items():
            (tmp_path / file_name).write_text("I knit.\r\n\r\nI sing.")
            page.locator("#file").set_input_files(tmp_path / file_name)
            expect(page.get_by_role("alert")).to_contain_text(expected_notice)
        expect(page.get_by_label("Persona")).to_have_value("I knit.\nI sing.")
        assert not script_errors


def test_page_recovers_from_failed_download(export_tiny_model, browser):
    _, _, directory = export_tiny_model()
    with runtimes.serve_directory(directory) as url, runtimes.create_context(browser) as context:
        page = context.new_page()
        (directory / "onnx").rename(directory / "moved")
        page.goto(url)
        expect(page.get_by_role("alert")).to_contain_text("The model was not loaded")
        send_message(page, "Hi!")
        expect(page.locator(".failure")).to_be_visible()

        (directory / "moved").rename(directory / "onnx")
        page.evaluate("caches.open('lmedr / outdated')")
        page.reload()
        page.get_by_role("button", name="Retry").click()
        expect(page.locator(".reply")).to_have_count(1)
        digest = json.loads((directory / "page.json").read_text())["modelDigest"]
        assert page.evaluate("caches.keys()") == [f"lmedr / {digest}"]
