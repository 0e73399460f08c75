"""Load a saved character with transformers alone, and print a conversation with it.

Usage: python scripts/demo_conversation.py MODEL
"""

import argparse

from transformers import pipeline, set_seed

QUERIES = [
    "Hi! I'm Kestrel. Who are you?",
    "Do you have any pets?",
    "You drink coffee, don't you?",
    "Would you swim out to the boats with me?",
    "What's my name?",
]


def main(model_path: str) -> None:
    chat = pipeline("persona-chat", model=model_path, trust_remote_code=True)
    set_seed(0)
    print("persona:", *chat.model.config.persona.splitlines())
    messages: list[dict[str, str]] = []
    for query in QUERIES:
        messages = chat([*messages, {"role": "user", "content": query}])[0]["generated_text"]
        print(f"you> {query}\nbot> {messages[-1]['content']}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the directory of a saved character")
    main(parser.parse_args().model)
