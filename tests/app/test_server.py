"""Test a running server with the OpenAI client and with the requests that front ends and browsers send."""

import io
import json
import math
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest
import torch
from helpers import PERSONA, ROOT, build_assistant_message, build_user_message
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from lmedr.app.chat import load_characters
from lmedr.app.server import worker
from lmedr.app.server.api import build_api
from lmedr.app.server.demo_routes import add_demo_routes
from lmedr.app.server.inference import PenaltyLogitsProcessor
from lmedr.corpora.character_cards import CharacterProfile
from lmedr.models.retrieval import SentenceEncoder
from lmedr.models.tokenization_utils import build_system_message

CHAT_PATH = "/v1/chat/completions"
REQUESTS_DIRECTORY = ROOT / "tests" / "fixtures" / "requests"
TOOLS = [{"type": "function", "function": {"name": "get_time"}}]
LONG_MESSAGE = "It rained all day. " * 200 + "Any pets?"


def create_client(url, key="unused"):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)


def request_reply(client, text, **fields):
    return (
        client.chat.completions.create(model="echo", messages=[build_user_message(text)], **fields)
        .choices[0]
        .message.content
    )


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def send_raw_request(url, text, facts=()):
    """Send a complete request, and return the open connection."""
    body = json.dumps({"messages": [build_system_message(facts), build_user_message(text)]})
    connection = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))
    connection.sendall(
        f"POST {CHAT_PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    return connection


@pytest.fixture
def app(echo):
    return build_api({"echo": echo.character})


@pytest.fixture
def url(run_app, app):
    return run_app(app)


@pytest.fixture
def without_preemption(monkeypatch):
    for name in ("TIME_SLICE_SECONDS", "SMALL_JOB_TIME_SLICE_SECONDS"):
        monkeypatch.setattr(worker, name, math.inf)


@pytest.fixture
def encoded_texts(echo, monkeypatch):
    """Replace the sentence encoder's model with a slow stub, and return the list of the texts that it has encoded."""
    texts = []

    def encode_batch(_, batch):
        time.sleep(0.02)
        texts.extend(batch)
        return torch.ones(len(batch), 2)

    monkeypatch.setattr(SentenceEncoder, "_encode_batch", encode_batch)
    echo.character.options["recall"] = True
    return texts


@pytest.fixture
def greedy_character(lmedr_directory):
    (character,) = load_characters([str(lmedr_directory)], decoding="beam").values()
    character.pipeline.model.generation_config.num_beams = 1
    return character


def test_seeded_reply_matches_pipeline(run_app, character_directory, lmedr_directory):
    characters = load_characters([str(character_directory)])
    characters["other/name"] = load_characters([str(lmedr_directory)])["model"]
    client, pipeline = create_client(run_app(build_api(characters))), characters["model"].pipeline
    assert [model.id for model in client.models.list()] == ["model", "other/name"]
    assert client.models.retrieve("other/name").id == "other/name"

    messages = [PERSONA, build_user_message("Any pets?")]
    torch.manual_seed(5)
    expected = [result[0]["generated_text"][-1]["content"] for result in pipeline([messages] * 2, temperature=1.5)]
    fields = {"model": "model", "messages": messages, "seed": 5, "n": 2, "temperature": 1.5}
    completion = client.chat.completions.create(**fields)
    assert [choice.message.content for choice in completion.choices] == expected and expected[0] != expected[1]
    assert completion.usage.prompt_tokens == len(pipeline.tokenizer.apply_chat_template(messages)["input_ids"])

    with client.chat.completions.stream(**fields, stream_options={"include_usage": True}) as stream:
        streamed = stream.until_done().current_completion_snapshot
    assert [choice.message.content for choice in streamed.choices] == expected and streamed.usage == completion.usage

    beam_reply = pipeline(messages, decoding="beam")[0]["generated_text"][-1]["content"]
    sampling_fields = {
        "top_p": 0.9,
        "frequency_penalty": 0.5,
        "extra_body": {"top_k": 0, "min_p": 0.1, "explain": True},
    }
    assert client.chat.completions.create(**fields | {"temperature": 0}).choices[1].message.content == beam_reply
    assert (
        client.chat.completions.create(**fields | sampling_fields).choices[0].recalled[0]["text"]
        == "I keep three goats."
    )


def test_stop_and_max_tokens_truncate(url, echo):
    client, tokenizer = create_client(url), echo.character.pipeline.tokenizer
    assert request_reply(client, "one. two! three", stop=["three", "!"]) == "You said: one. two"
    expected_text = tokenizer.decode(tokenizer("You said: a b c d", add_special_tokens=False)["input_ids"][:3])
    for name in ("max_tokens", "max_completion_tokens"):
        result = client.chat.completions.create(model="echo", messages=[build_user_message("a b c d")], **{name: 3})
        assert (result.choices[0].message.content, result.choices[0].finish_reason) == (expected_text, "length")
        assert result.usage.completion_tokens == 3


def test_penalties_match_openai_definition():
    scores = PenaltyLogitsProcessor(frequency_penalty=0.5, presence_penalty=2)(
        torch.tensor([[1, 1, 2]]), torch.zeros(1, 4)
    )
    assert scores.tolist() == [[0, -3, -2.5, 0]]


def test_sillytavern_messages_are_parsed(url, echo):
    system_texts = [
        "Write Ann's next reply in a fictional chat between Ann and Tom.",
        "Ann keeps bees.",
        "[Start a new Chat]",
    ]
    messages = [{"role": "system", "content": text} for text in system_texts]
    messages += [
        {"role": "system", "name": "example_user", "content": "Sell me honey."},
        build_assistant_message("Hello."),
    ]
    messages += [{"role": "developer", "content": [{"type": "text", "text": "She is shy."}]}]
    messages += [build_user_message([{"type": "text", "text": "Hi"}, {"type": "text", "text": "there"}])]
    fields = {"model": "", "logit_bias": {}, "stop": None, "seed": -1, "top_p": 1, "user": "tom", "max_tokens": 300}
    response = httpx.post(url + CHAT_PATH, json={"messages": messages, **fields})
    persona = {"role": "system", "content": "My name is Ann.\nAnn keeps bees.\nShe is shy."}
    assert echo.batches == [[[persona, build_assistant_message("Hello."), build_user_message("Hi\nthere")]]]
    assert response.headers["X-Ignored-Fields"] == "user"


@pytest.mark.parametrize("name", ["tools", "max_tokens", "responses", "instruction_line", "group_chat"])
def test_front_end_request_succeeds(url, echo, name):
    expected = json.loads((REQUESTS_DIRECTORY / f"{name}.expected.json").read_text())
    path = "/v1/responses" if name == "responses" else CHAT_PATH
    response = httpx.post(url + path, content=(REQUESTS_DIRECTORY / f"{name}.json").read_bytes())
    assert response.status_code == expected["status"]
    persona = echo.batches[0][0][0]["content"]
    assert all(text in persona for text in expected["facts_contain"])
    assert not any(text in persona for text in expected["facts_lack"])


def test_offered_tools_are_ignored(url, echo):
    call = {"id": "1", "type": "function", "function": {"name": "get_time", "arguments": "{}"}}
    messages = [
        build_user_message("Time?"),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "09:00"},
        build_user_message("Thanks."),
    ]
    response = httpx.post(url + CHAT_PATH, json={"messages": messages, "tools": TOOLS, "tool_choice": "auto"})
    assert response.json()["choices"][0]["message"]["content"] == "You said: Thanks."
    assert response.headers["X-Ignored-Fields"] == "tools" and "09:00" not in str(echo.batches)


def test_responses_match_openai_schema(url, echo):
    client = create_client(url)
    raw_response = client.responses.with_raw_response.create(model="echo", instructions="I row.", input="Hi there")
    response = Response.model_validate_json(raw_response.text)
    assert (response.output_text, response.status) == ("You said: Hi there", "completed")
    assert response.usage.total_tokens == response.usage.input_tokens + response.usage.output_tokens > 0

    tool_item = {"type": "function_call_output", "call_id": "1", "output": "09:00"}
    query = build_user_message([{"type": "input_text", "text": "Bye"}])
    items = [build_user_message("Hi there"), *response.output, tool_item, query]
    with client.responses.stream(model="echo", instructions="I row.", input=items) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        assert "".join(deltas) == stream.get_final_response().output_text == "You said: Bye"
    contents = [message["content"] for message in echo.batches[1][0]]
    assert contents == ["I row.", "Hi there", "You said: Hi there", "Bye"]

    raw_events = client.responses.create(model="echo", input="a b c d", max_output_tokens=3, stream=True)
    adapter = TypeAdapter(ResponseStreamEvent)
    events = [adapter.validate_python(event.to_dict()) for event in raw_events]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert events[-1].type == "response.incomplete"
    assert events[-1].response.incomplete_details.reason == "max_output_tokens"


def test_responses_reject_unsupported_fields(url):
    client = create_client(url)
    for parameter, fields in [
        ("previous_response_id", {"input": "Hi", "previous_response_id": "resp_1"}),
        ("text.format.type", {"input": "Hi", "text": {"format": {"type": "json_object"}}}),
        ("tool_choice", {"input": "Hi", "tool_choice": "required"}),
        ("input", {"input": [build_user_message([{"type": "input_image", "image_url": "a"}])]}),
        ("input", {}),
    ]:
        with pytest.raises(openai.BadRequestError) as error_info:
            client.responses.create(model="echo", **fields)
        assert error_info.value.param == parameter


def test_stream_chunks_have_null_usage(url):
    fields = {"model": "echo", "messages": [build_user_message("Hi")], "stream_options": {"include_usage": True}}
    *chunks, last_chunk = (
        chunk.to_dict() for chunk in create_client(url).chat.completions.create(**fields, stream=True)
    )
    assert {chunk["usage"] for chunk in chunks} == {None} and last_chunk["usage"]["total_tokens"] > 0


@pytest.mark.parametrize("decoding", ["beam", "rerank"])
def test_model_token_limit_reports_length(run_app, greedy_character, decoding):
    greedy_character.options["decoding"] = decoding
    model = greedy_character.pipeline.model
    client = create_client(run_app(build_api({"model": greedy_character})))
    for eos_bias, expected_reason in ((-100, "length"), (100, "stop")):
        model.final_logits_bias[0, model.config.eos_token_id] = eos_bias
        completion = client.chat.completions.create(model="model", messages=[build_user_message("Hi")])
        assert completion.choices[0].finish_reason == expected_reason


def test_greedy_model_varies_on_request(run_app, greedy_character):
    client = create_client(run_app(build_api({"echo": greedy_character})))
    for fields, expected_count in (({}, 1), ({"seed": 1}, 1), ({"temperature": 1}, 2), ({"seed": -1}, 2)):
        assert len({request_reply(client, "Hi", **fields) for _ in range(2)}) == expected_count
    assert request_reply(client, "Hi", seed=1) != request_reply(client, "Hi", seed=2)
    first, second = client.chat.completions.create(model="echo", messages=[build_user_message("Hi")], n=2).choices
    assert first.message.content != second.message.content


def test_truncation_is_always_reported(url, echo):
    echo.character.options["recall"] = False
    long_query, short_query = build_user_message(LONG_MESSAGE), build_user_message("Hi")
    for messages, expected in [
        ([PERSONA, long_query], ["message"]),
        ([PERSONA, long_query], ["message"]),
        ([PERSONA, long_query, build_assistant_message("No."), short_query], ["history"]),
        ([build_system_message([LONG_MESSAGE]), short_query], ["persona"]),
        ([PERSONA, *[short_query] * 30], None),
    ]:
        response = httpx.post(url + CHAT_PATH, json={"messages": messages})
        assert response.json()["choices"][0].get("truncated") == expected
        assert response.headers.get("X-Truncated-Input") == (expected and expected[0])
    assert create_client(url).responses.create(model="echo", input=LONG_MESSAGE).truncated == ["message"]


def test_terminal_reports_each_truncation(run_cli, lmedr_directory, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"Hi\n{LONG_MESSAGE}\n{LONG_MESSAGE}".encode())))
    assert run_cli("chat", lmedr_directory).err.count("Your message was truncated: the model reads 192 tokens.") == 2


def test_small_request_overtakes_retrieval(url, app, echo, encoded_texts):
    facts = [f"I own book {index}." for index in range(10_000)]
    with send_raw_request(url, "large", facts):
        wait_until(lambda: len(encoded_texts) > 2)
        assert request_reply(create_client(url), "small") == "You said: small"
        assert echo.completed_texts == ["small"]
    wait_until(lambda: not app.state.worker.scheduler.thread_ids)
    cache = echo.character.pipeline.reply_generator.sentence_encoder.embedding_cache
    assert len(cache.entries) == len(encoded_texts) < len(facts)  # It was cancelled, and a retry would resume it.


def test_large_jobs_leave_threads_free(url, app, echo, monkeypatch):
    monkeypatch.setattr(worker, "MAX_SMALL_JOB_TOKENS", 100)
    monkeypatch.setattr(worker, "TIME_SLICE_SECONDS", 0)
    client = create_client(url)
    echo.unblocked.clear()
    with ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(request_reply, client, LONG_MESSAGE, n=2) for _ in range(5)]
        wait_until(lambda: len(app.state.worker.ready_jobs) == 3 and len(echo.batches) == 2)
        futures.append(pool.submit(request_reply, client, "small"))
        wait_until(lambda: len(echo.batches) == 3)
        assert echo.batches[2][0][-1]["content"] == "small"
        echo.unblocked.set()
    assert all(future.result() for future in futures) and list(map(len, echo.batches)) == [1] * 11


def test_preemption_preserves_seeded_replies(run_app, greedy_character, monkeypatch):
    monkeypatch.setattr(worker, "SMALL_JOB_TIME_SLICE_SECONDS", 0)
    client = create_client(run_app(build_api({"echo": greedy_character})))
    expected = [request_reply(client, "Hi", seed=seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda seed: request_reply(client, "Hi", seed=seed), range(4))) == expected


def test_excess_statements_are_rejected(url, encoded_texts):
    text = " ".join(f"I saw cloud {index}." for index in range(4000))
    messages = [build_user_message(text)] * 3 + [build_user_message("Hi")] * 8
    response = httpx.post(url + CHAT_PATH, json={"messages": messages})
    assert response.status_code == 400 and "at most 10,000 first-person" in response.text and not encoded_texts


def test_health_reports_stalled_step(url, app, monkeypatch):
    monkeypatch.setattr(worker, "STALL_TIMEOUT_SECONDS", 0)
    assert httpx.get(url + "/health").status_code == 200
    with app.state.worker.scheduler.hold_lock():
        response = httpx.get(url + "/health")
    assert (response.status_code, response.json()) == (503, {"status": "stalled"})


def test_character_persona_is_default(url, echo):
    echo.character.facts = ["I row."]
    for messages in ([build_user_message("Hi")], [PERSONA, build_user_message("Hi")]):
        httpx.post(url + CHAT_PATH, json={"messages": messages})
    assert [batch[0][0]["content"] for batch in echo.batches] == ["I row.", PERSONA["content"]]


def test_invalid_request_returns_openai_error(url, capfd):
    client = create_client(url)
    image_content = [{"type": "image_url", "image_url": {"url": "secret"}}]
    for error, expected_message, fields in [
        (openai.NotFoundError, "the server has echo", {"model": "gpt-4"}),
        (openai.BadRequestError, "temperature", {"temperature": 3}),
        (openai.BadRequestError, "n: ", {"n": 9}),
        (openai.BadRequestError, "messages.0.role", {"messages": [{"role": "narrator", "content": "secret"}]}),
        (openai.BadRequestError, "only text", {"messages": [build_user_message(image_content)]}),
        (openai.BadRequestError, "100,000 characters", {"messages": [build_user_message("secret" * 20_000)]}),
        (openai.BadRequestError, "at most 2000", {"messages": [build_user_message("secret")] * 2001}),
        (openai.BadRequestError, "tool_choice is not", {"tools": TOOLS, "tool_choice": "required"}),
        (openai.BadRequestError, "response_format is not", {"response_format": {"type": "json_object"}}),
        (openai.InternalServerError, "failed to reply", {"messages": [build_user_message("fail")]}),
    ]:
        with pytest.raises(error) as error_info:
            client.chat.completions.create(**{"model": "echo", "messages": [build_user_message("Hi")]} | fields)
        assert expected_message in error_info.value.body["message"] and "secret" not in str(error_info.value)
    for body in (b"", b"[" * 100_000, b'{"messages": [{"role": "user", "content": "\\ud800"}]}', b"\xff"):
        assert httpx.post(url + CHAT_PATH, content=body).json()["error"]["type"] == "invalid_request_error"
    for body in (b" " * 4_000_001, iter([b" " * 2_100_000] * 2)):
        response = httpx.post(url + CHAT_PATH, content=body)
        assert response.status_code == 413 and "4,000,000 bytes" in response.json()["error"]["message"]
    assert "error" in httpx.get(url + "/docs").json() and request_reply(client, "Hi") == "You said: Hi"
    assert "secret" not in capfd.readouterr().err.replace('RuntimeError("a secret")', "")


def test_queued_requests_are_batched(url, app, echo, without_preemption, monkeypatch):
    monkeypatch.setattr("lmedr.app.server.worker.MAX_QUEUE_SIZE", 20)
    client = create_client(url)
    echo.unblocked.clear()
    with ThreadPoolExecutor(21) as pool:
        first_future = pool.submit(request_reply, client, "first")
        wait_until(lambda: echo.batches)
        batchable_futures = [pool.submit(request_reply, client, str(index)) for index in range(17)]
        unbatchable_futures = [
            pool.submit(request_reply, client, "other", **fields) for fields in ({"seed": 1}, {"top_p": 0.5})
        ]
        invalid_future = pool.submit(request_reply, client, "x" * 100_001)
        wait_until(lambda: len(app.state.worker.queue) == 20)
        with pytest.raises(openai.RateLimitError):
            request_reply(client, "one too many")
        response = httpx.get(url + "/health")
        assert (response.status_code, response.json()) == (503, {"status": "overloaded"})
        echo.unblocked.set()
    assert [future.result() for future in (first_future, *batchable_futures)] == [
        f"You said: {text}" for text in ("first", *range(17))
    ]
    assert all(future.result() for future in unbatchable_futures) and isinstance(
        invalid_future.exception(), openai.BadRequestError
    )
    assert len(echo.batches) == 5 and max(map(len, echo.batches)) in (15, 16)
    assert [options.get("top_p") for options in echo.options].count(0.5) == 1


def test_disconnect_and_timeout_cancel_job(url, app, echo, without_preemption, monkeypatch):
    echo.unblocked.clear()
    running_connection = send_raw_request(url, "running")
    wait_until(lambda: echo.batches)
    queued_connection = send_raw_request(url, "waiting")
    wait_until(lambda: app.state.worker.queue)
    job = app.state.worker.queue[0]
    queued_connection.close()
    wait_until(job.future.cancelled)
    running_connection.close()
    with ThreadPoolExecutor(1) as pool:
        connected_future = pool.submit(request_reply, create_client(url), "staying")
        wait_until(lambda: len(echo.batches) == 2)  # Generation is still blocked, so batch 1 was cancelled.
        echo.unblocked.set()
    assert connected_future.result() and echo.completed_texts == ["staying"]

    echo.unblocked.clear()
    monkeypatch.setattr("lmedr.app.server.api.REPLY_TIMEOUT_SECONDS", 0.1)
    assert httpx.post(url + CHAT_PATH, json={"messages": [build_user_message("Hi")]}).status_code == 503


def test_origin_host_and_key_validation(run_app, echo, url):
    body = {"messages": [build_user_message("Hi")]}
    for headers in ({"Origin": "https://other.example"}, {"Origin": "null"}, {"Host": "other.example"}):
        assert httpx.post(url + CHAT_PATH, json=body, headers=headers).status_code == 403
    assert not echo.batches and httpx.post(url + CHAT_PATH, json=body, headers={"Origin": url}).is_success

    keyed_url = run_app(build_api({"echo": echo.character}, "key", ["https://game.example"]))
    with pytest.raises(openai.AuthenticationError):
        request_reply(create_client(keyed_url, "wrong"), "Hi")
    assert request_reply(create_client(keyed_url, "key"), "Hi") and httpx.get(keyed_url + "/health").json() == {
        "status": "ok"
    }
    preflight_headers = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    for origin, allowed in (("https://game.example", True), ("https://other.example", False)):
        assert (
            httpx.options(keyed_url + CHAT_PATH, headers=preflight_headers | {"Origin": origin}).is_success == allowed
        )
        response = httpx.post(
            keyed_url + CHAT_PATH, json=body, headers={"Origin": origin, "Authorization": "Bearer key"}
        )
        assert response.is_success == (response.headers.get("Access-Control-Allow-Origin") == origin) == allowed


def test_serve_rejects_invalid_host_or_port(run_failing_cli, monkeypatch):
    monkeypatch.delenv("LMEDR_API_KEY", raising=False)
    assert "LMEDR_API_KEY" in run_failing_cli("serve", "--host", "0.0.0.0")
    with socket.create_server(("127.0.0.1", 0)) as bound_socket:
        for command in ("serve", "demo"):
            assert "is in use" in run_failing_cli(command, "--port", bound_socket.getsockname()[1])


def test_graceful_shutdown_logs_no_text(lmedr_directory):
    command = [
        *(sys.executable, "-m", "lmedr.app", "serve", lmedr_directory),
        *("--port", "0", "--persona", "I keep a secret."),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            url = next(match[0] for line in server.stdout if (match := re.search(r"http://127.0.0.1:\d+", line)))
            body = json.dumps({"messages": [build_user_message("My secret.")], "n": 8}).encode()

            def stream_body():
                yield body[:9]
                assert httpx.get(url + "/health", timeout=60).is_success  # The server has accepted the request.
                server.send_signal(signal.SIGTERM)
                time.sleep(0.5)
                yield body[9:]

            assert len(httpx.post(url + CHAT_PATH, content=stream_body(), timeout=60).json()["choices"]) == 8
            assert "secret" not in server.communicate(timeout=60)[0]
        finally:
            server.kill()


def test_profile_overrides_saved_persona(lmedr_directory, monkeypatch):
    default_character = load_characters([str(lmedr_directory)])["model"]
    assert (default_character.facts, default_character.greetings) == ([], [])
    (
        default_character.pipeline.reply_generator.decoding_config.persona,
        default_character.pipeline.reply_generator.decoding_config.greeting,
    ) = (
        "I row.\nI knit.",
        "Ahoy.",
    )
    for profile, expected in (
        (CharacterProfile([]), (["I row.", "I knit."], ["Ahoy."])),
        (CharacterProfile(["I ski."]), (["I ski."], [])),
    ):
        character = type(default_character)(default_character.pipeline, profile)
        assert (character.facts, character.greetings) == expected


def test_docs_client_examples_run(run_app, echo, capsys):
    url = run_app(build_api({"bundled:character": echo.character}))
    page = (ROOT / "docs" / "server.md").read_text().replace("http://127.0.0.1:8000", url)
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], {})
    assert capsys.readouterr().out == "You said: Any pets?\nYou said: Any hobbies?\n"
    if shutil.which("curl"):
        process = subprocess.run(["bash", "-c", re.search(r"(?s)```sh\n(curl.*?)```", page)[1]], capture_output=True)
        assert json.loads(process.stdout)["choices"][0]["message"]["content"] == "You said: Any pets?"


def test_page_files_have_security_headers(run_app, app, echo):
    add_demo_routes(app, echo.character)
    url = run_app(app)
    for path, media_type in {"/": "text/html", "/page.js": "text/javascript", "/page.css": "text/css"}.items():
        headers = httpx.get(url + path).raise_for_status().headers
        assert headers["Content-Type"].startswith(media_type)
        assert headers["Content-Security-Policy"] == "default-src 'self'; frame-ancestors 'none'"
