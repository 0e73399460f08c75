import threading
from types import SimpleNamespace

import pytest

from lmedr.app.chat import load_characters
from lmedr.app.server import startup
from lmedr.models.generation import GeneratedCandidates


@pytest.fixture
def run_app():
    """Return a function that serves an app on the loopback address, as the commands do, and returns its URL."""
    servers = []

    def start_server(app):
        listener, server = startup.bind_socket("127.0.0.1", [0]), startup.create_server(app)
        servers.append((server, threading.Thread(target=server.run, args=([listener],), daemon=True)))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        servers[-1][1].start()
        return url

    yield start_server
    for server, thread in servers:
        server.should_exit = True
        thread.join()


@pytest.fixture
def echo(lmedr_directory, monkeypatch):
    """A character that echoes the last message once `unblocked` is set, and records its inputs in `batches`."""
    (character,) = load_characters([str(lmedr_directory)], decoding="beam").values()
    state = SimpleNamespace(
        character=character, unblocked=threading.Event(), batches=[], options=[], completed_texts=[]
    )

    def sample_echo_replies(contexts, **generation_options):
        state.batches.append([context.messages for context in contexts])
        state.options.append(generation_options)
        while not state.unblocked.wait(0.01):  # A real model calls this after each token.
            generation_options["after_step"]()
        texts = [context.messages[-1]["content"] for context in contexts]
        if "fail" in texts:
            raise RuntimeError("a secret")
        state.completed_texts += texts
        return GeneratedCandidates([[f"You said: {text}"] for text in texts], None)

    monkeypatch.setattr(character.pipeline.reply_generator, "generate_candidates", sample_echo_replies)
    state.unblocked.set()
    yield state
    state.unblocked.set()
