"""The page of `lmedr demo`, in Chromium."""

import json
import re
import shutil

import pytest
import torch
from helpers import ROOT, build_assistant_message, build_user_message
from playwright.sync_api import expect

from lmedr.app.server import api
from lmedr.app.server.api import build_api
from lmedr.app.server.demo_routes import add_demo_routes
from lmedr.benchmarks.javascript_runtimes import launch_chromium
from lmedr.corpora import read_dialogues
from lmedr.models.generation import GeneratedCandidates
from lmedr.models.retrieval import RetrievedContext

pytestmark = pytest.mark.skipif(shutil.which("chromium") is None, reason="chromium is not on PATH")
expect.set_options(timeout=60_000)

MARKUP = '<img src=x onerror="window.ran = 1"> <b>bold</b> **stars**'
CARD_PATH = ROOT / "tests" / "fixtures" / "files" / "card.json"
CARD_GREETING = "What needs mending?"


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, run_app, echo):
    echo.character.facts = ["I row."]
    app = build_api({"echo": echo.character})
    add_demo_routes(app, echo.character)
    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        script_errors = []
        context.on("weberror", lambda event: script_errors.append(event.error))
        page.goto(run_app(app))
        expect(get_message_input(page)).to_be_enabled()
        yield page
        echo.unblocked.set()
    assert not script_errors


def get_persona_input(page):
    return page.get_by_label("Persona")


def get_message_input(page):
    return page.get_by_label("Your message")


def send_message(page, text):
    get_message_input(page).fill(text)
    get_message_input(page).press("Enter")


def click_button(page, name):
    page.get_by_role("button", name=name).click()


def assert_messages(page, *texts):
    expect(page.locator(".query, .reply > summary, p.reply")).to_have_text(list(texts))


def complete_exchange(page, text):
    send_message(page, text)
    expect(page.locator("summary").last).to_have_text(f"You said: {text}")


def load_file(page, path):
    page.locator("#file").set_input_files(path)
    expect(page.get_by_role("alert")).to_contain_text(path.name)


def save_conversation(page, directory):
    with page.expect_download() as download_info:
        click_button(page, "Save")
    path = directory / download_info.value.suggested_filename
    download_info.value.save_as(path)
    return path


def read_saved_dialogues(page, directory):
    dialogues = read_dialogues(save_conversation(page, directory))
    return [(dialogue.persona, [utterance.text for utterance in dialogue.utterances]) for dialogue in dialogues]


def expand_last_reply(page):
    page.locator("summary").last.click()
    return page.locator(".panel").last


def test_page_state_survives_interruptions(page, echo):
    echo.unblocked.clear()
    send_message(page, "one")
    assert_messages(page, "one")
    get_persona_input(page).fill("I knit.")
    send_message(page, "two")
    get_message_input(page).fill("a draft")
    page.reload()
    assert_messages(page, "one", "two")
    echo.unblocked.set()
    assert_messages(page, "one", "You said: one", "two", "You said: two")
    expect(get_message_input(page)).to_have_value("a draft")
    persona = {"role": "system", "content": "I knit."}
    assert echo.batches[-1] == [
        [persona, build_user_message("one"), build_assistant_message("You said: one"), build_user_message("two")]
    ]

    page.context.set_offline(True)
    send_message(page, "three")
    expect(page.get_by_role("alert")).to_contain_text("No connection")
    page.context.set_offline(False)
    expect(page.get_by_text("You said: three").first).to_be_visible()
    expect(page.get_by_role("alert")).to_be_empty()

    echo.unblocked.clear()
    send_message(page, "four")
    click_button(page, "New conversation")
    echo.unblocked.set()
    send_message(page, "five")
    assert_messages(page, "five", "You said: five")
    assert "three" not in page.evaluate("JSON.stringify(localStorage)") + page.content()


def test_invalid_and_markup_messages(page, echo, tmp_path):
    get_message_input(page).press("Enter")
    send_message(page, "x" * 5000)
    expect(page.get_by_role("alert")).to_contain_text("at most 4000 characters")
    assert len(get_message_input(page).input_value()) == 5000 and not echo.batches

    send_message(page, "fail")
    expect(page.locator(".failure")).to_contain_text("failed to reply")
    click_button(page, "Undo")
    expect(get_message_input(page)).to_have_value("fail")
    send_message(page, MARKUP)
    assert_messages(page, MARKUP, f"You said: {MARKUP}")
    assert page.evaluate("window.ran") is None and page.locator("img, b").count() == 0
    assert read_saved_dialogues(page, tmp_path) == [(("I row.",), [MARKUP, f"You said: {MARKUP}"])]


def test_saved_conversation_loads_again(page, echo, tmp_path):
    load_file(page, CARD_PATH)
    complete_exchange(page, "één")
    get_persona_input(page).fill("I knit.")
    complete_exchange(page, "two")
    send_message(page, "fail")
    expect(page.locator(".failure")).to_be_visible()
    get_persona_input(page).fill("I knit.\nI sing.")
    path = save_conversation(page, tmp_path)

    new_page = page.context.new_page()
    new_page.goto(page.url)
    page.close()
    expect(get_persona_input(new_page)).to_have_value("I row.")
    load_file(new_page, path)
    texts = [CARD_GREETING, "één", "You said: één", "two", "You said: two", "fail"]
    assert_messages(new_page, *texts)
    expect(get_persona_input(new_page)).to_have_value("I knit.\nI sing.")
    expect(new_page.locator(".waiting, details")).to_have_count(0)
    assert read_saved_dialogues(new_page, tmp_path / "again") == [
        (dialogue.persona, [utterance.text for utterance in dialogue.utterances]) for dialogue in read_dialogues(path)
    ]
    complete_exchange(new_page, "three")
    assert [message["content"] for message in echo.batches[-1][0]] == ["I knit.\nI sing.", *texts, "three"]


def test_invalid_files_change_nothing(page, tmp_path):
    dialogue_line = json.dumps({"messages": [build_user_message("Hi."), build_assistant_message("Hello.")]}) + "\n"
    complete_exchange(page, "one")
    for name, content, cause in [
        ("other.json", b'{"a": 1}', "this file: the JSON is not a character card"),
        ("corpus.jsonl", dialogue_line.encode() * 2, "it has 2 conversations"),
        ("large.txt", bytes(32_000_001), "it exceeds 32,000,000 bytes"),
    ]:
        (tmp_path / name).write_bytes(content)
        load_file(page, tmp_path / name)
        expect(page.get_by_role("alert")).to_contain_text(cause)
        expect(get_persona_input(page)).to_have_value("I row.")
        assert_messages(page, "one", "You said: one")


def test_retry_samples_new_reply(page, echo, monkeypatch):
    def generate_by_temperature(contexts, temperature=0, do_sample=False, **_):
        """Imitate a greedy model, whose reply changes only in punctuation at a temperature of 1."""
        text = {0: "Goats.", 1: "goats!", 1.4: "Three goats.", 2: "A few."}[temperature if do_sample else 0]
        return GeneratedCandidates([[text]] * len(contexts), None)

    monkeypatch.setattr(echo.character.pipeline.reply_generator, "generate_candidates", generate_by_temperature)
    send_message(page, "Any pets?")
    for expected_reply in ("Goats.", "Three goats.", "A few."):
        assert_messages(page, "Any pets?", expected_reply)
        expect(page.locator(".note")).to_have_count(0)
        click_button(page, "Retry")
    expect(page.locator(".note")).to_have_text("Retry found no new reply.")
    click_button(page, "Undo")
    click_button(page, "Undo")
    assert_messages(page, "Any pets?", "Three goats.")
    expect(get_message_input(page)).to_be_empty()


def test_retry_varies_reranked_reply(page, echo, monkeypatch):
    def generate_mostly_same_text(contexts, num_return_sequences, **_):
        """Imitate a model for which only the last samples of a batch differ from the most likely reply."""
        texts = [["Goats."] * num_return_sequences for _ in contexts]
        if len(contexts) > 1:
            texts[-2][-2:] = ["Tea."] * 2
            texts[-1][-2:] = ["Three goats."] * 2
        return GeneratedCandidates(texts, None, torch.zeros(len(contexts), num_return_sequences))

    monkeypatch.setattr(echo.character.pipeline.reply_generator, "generate_candidates", generate_mostly_same_text)
    echo.character.options |= {"decoding": "rerank", "check": False}
    send_message(page, "Any pets?")
    assert_messages(page, "Any pets?", "Goats.")
    click_button(page, "Retry")
    assert_messages(page, "Any pets?", "Three goats.")


def test_panel_describes_only_model_input(page, echo, monkeypatch):
    generator = echo.character.pipeline.reply_generator
    rejected = [{"reply": "I bake.", "contradicts": "I row."}]
    monkeypatch.setattr(generator, "find_rejected_candidates", lambda reply: rejected)
    complete_exchange(page, "one")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    whole_persona_text = "The model was given the latest messages and the whole persona."
    expect(page.locator("details[open] .panel")).to_have_text(whole_persona_text)

    retrieved_items = [{"source": "persona", "text": "I knit."}, {"source": "persona", "text": "I row."}]
    monkeypatch.setattr(
        generator, "build_context", lambda messages, *_: RetrievedContext(["I knit."], messages[-1:], retrieved_items)
    )
    get_persona_input(page).fill("I row. I knit.")
    complete_exchange(page, "two")
    expect(expand_last_reply(page)).to_have_text(whole_persona_text)

    retrieved_items[1:] = [{"source": "user", "text": "I am Tom."}, {"source": "assistant", "text": "I sing."}]
    complete_exchange(page, "three")
    expect(expand_last_reply(page).locator("p, h2, li")).to_have_text(
        [
            "The model was given the latest messages and these lines.",
            *("From the persona", "I knit."),
            *("From the character's earlier replies", "I sing."),
            *("From your earlier messages", "I am Tom."),
        ]
    )


@pytest.mark.filterwarnings("ignore:an input is truncated")
def test_truncation_is_always_reported(page, echo, monkeypatch):
    def generate_unfinished_reply(contexts, **_):
        return GeneratedCandidates([["And"]] * len(contexts), None, unfinished_texts={"And"})

    monkeypatch.setattr(echo.character.pipeline.reply_generator, "generate_candidates", generate_unfinished_reply)
    echo.character.options["recall"] = False
    for index in range(2):
        send_message(page, "x y " * 1000)
        notes = page.locator("#conversation > li").nth(index).locator(".note")
        expect(notes).to_contain_text(["The latest message is too long", "The reply stops at the model's length limit"])
    get_persona_input(page).fill("x y " * 1000)
    click_button(page, "New conversation")
    send_message(page, "one")
    expect(page.locator(".note").first).to_contain_text("The persona is too long")
    expect(expand_last_reply(page)).not_to_contain_text("whole persona")


def test_save_never_mixes_personas(page, echo, tmp_path):
    echo.unblocked.clear()
    send_message(page, "one")
    get_persona_input(page).fill("I knit.")  # The pending reply keeps the persona that it was requested with.
    echo.unblocked.set()
    complete_exchange(page, "two")
    get_persona_input(page).fill(" I knit.\n\n")
    complete_exchange(page, "three")
    get_persona_input(page).fill("I sing.")
    expect(page.locator(".divider")).to_have_count(1)
    assert read_saved_dialogues(page, tmp_path) == [
        (("I row.",), ["one", "You said: one"]),
        (("I knit.",), ["two", "You said: two", "three", "You said: three"]),
    ]
    load_file(page, CARD_PATH)
    ((persona, texts),) = read_saved_dialogues(page, tmp_path)
    assert persona[0] == "My name is Brannoch." and texts == [CARD_GREETING]


def test_undo_restores_replaced_work(page, tmp_path):
    get_persona_input(page).fill("I knit.")
    complete_exchange(page, "one")
    click_button(page, "New conversation")
    click_button(page, "New conversation")
    assert_messages(page)
    click_button(page, "Undo")
    assert_messages(page, "one", "You said: one")

    (tmp_path / "shopping.txt").write_text("eggs")
    load_file(page, tmp_path / "shopping.txt")
    complete_exchange(page, "two")
    page.reload()
    expect(get_persona_input(page)).to_have_value("eggs")
    click_button(page, "Undo")
    expect(get_message_input(page)).to_have_value("two")
    click_button(page, "Undo")
    assert_messages(page, "one", "You said: one")
    expect(get_persona_input(page)).to_have_value("I knit.")
    click_button(page, "Redo")
    click_button(page, "Redo")
    assert_messages(page, "two", "You said: two")
    expect(get_message_input(page)).to_be_empty()


def test_new_server_profile_is_undoable(page, echo):
    complete_exchange(page, "one")
    echo.character.facts = ["I knit."]
    page.reload()
    expect(get_persona_input(page)).to_have_value("I knit.")
    assert_messages(page)
    click_button(page, "Undo")
    assert_messages(page, "one", "You said: one")


def test_greeting_depends_on_persona(page):
    load_file(page, CARD_PATH)
    get_persona_input(page).fill(get_persona_input(page).input_value() + "\nI knit.")
    click_button(page, "Let them speak")
    expect(page.locator("summary")).to_have_count(1)
    click_button(page, "New conversation")
    assert_messages(page, CARD_GREETING)
    get_persona_input(page).fill("I knit.")
    click_button(page, "New conversation")
    assert_messages(page)


@pytest.mark.parametrize("default_facts", [["I row."], []])
def test_empty_persona_shows_default(page, echo, tmp_path, default_facts):
    echo.character.facts = default_facts
    page.reload()
    get_persona_input(page).fill("")
    complete_exchange(page, "one")
    expect(get_persona_input(page)).to_have_value("".join(default_facts))
    assert echo.batches[-1][0][0]["content"] == "".join(default_facts)
    assert read_saved_dialogues(page, tmp_path) == [(tuple(default_facts), ["one", "You said: one"])]


def test_layout_fits_each_viewport(page):
    for index in range(8):
        complete_exchange(page, str(index))
    for width, height in ((1366, 650), (667, 375), (568, 320), (390, 720)):
        page.set_viewport_size({"width": width, "height": height})
        complete_exchange(page, str(width))
        controls = [get_persona_input(page), get_message_input(page), *page.get_by_role("button").all()]
        for locator in (expand_last_reply(page), page.locator("summary").last, *controls):
            expect(locator).to_be_in_viewport(ratio=0.97)
        assert page.get_by_label("Conversation", exact=True).bounding_box()["height"] > height / 2


def test_failed_reply_is_marked(page, echo, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(api, "REPLY_TIMEOUT_SECONDS", 0)
        echo.unblocked.clear()
        send_message(page, "one")
        expect(page.locator(".failure")).to_contain_text("Failed: no reply within 0 seconds")
    expect(page.locator(".waiting")).to_have_count(0)
    echo.unblocked.set()
    page.route("**/completions", lambda route: route.fulfill(status=503, body="Service Unavailable"), times=1)
    click_button(page, "Retry")
    expect(page.locator(".failure")).to_contain_text("status 503")
    page.reload()
    expect(page.locator(".failure")).to_contain_text("status 503")
    click_button(page, "Retry")
    assert_messages(page, "one", "You said: one")
    expect(page.locator(".failure")).to_have_count(0)


def test_docs_fetch_requires_allowed_origin(page, run_app, echo):
    code = re.search(r"(?s)```js\n(.*?)```", (ROOT / "docs" / "server.md").read_text())[1]
    page_origin = page.url.rstrip("/")
    page.goto(f"{page_origin}/health")  # A page without a Content-Security-Policy.
    results = []
    for origins in ([page_origin], []):
        script = code.replace("http://127.0.0.1:8000", run_app(build_api({"echo": echo.character}, None, origins)))
        results.append(page.evaluate(f"(async () => {{ {script.replace('console.log', 'return ')} }})().catch(String)"))
    assert results == ["You said: Any pets?", "TypeError: Failed to fetch"] and len(echo.batches) == 1
