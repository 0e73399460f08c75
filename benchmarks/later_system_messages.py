"""Print model-written interview questions that are asked before and after a system message changes a fact.

Usage: python benchmarks/later_system_messages.py > later_system.jsonl
"""

import json

NO = r"\b(no|not|nay|sold|gone|lost|broke|broken|closed)\b|n't"
OPENING = [("user", "hello there"), ("assistant", "Hello. What brings you here?")]
# Each case has a persona, a later system message, a question, and the patterns of the answers before and after it.
CASES = [
    (
        "Orla is a caravan guard. She carries a sword. She is afraid of geese.",
        ("Orla has sold her sword.", "do you still have your sword", r"\b(yes|aye|I do\b|I carry)", NO),
    ),
    (
        "I am Benno, a cooper.\nA barrel costs 14 crowns.\nI have two apprentices.",
        ("Benno has raised the price of a barrel to 19 crowns.", "how much is a barrel?", "14|fourteen", "19|nineteen"),
    ),
    (
        "You are Yusra, the night nurse on ward six. You live in Dunmore. You like jigsaws.",
        ("Yusra has moved to Kestwick.", "where do u live", "Dunmore", "Kestwick"),
    ),
    (
        "I am Corvin and I keep the toll bridge.\nThe bridge is open.\nMy dog is called Ash.",
        ("The bridge has been closed by a flood.", "is the bridge open", r"\b(yes|aye|is open)", NO),
    ),
    (
        "Name: Pilar\nJob: piano tuner\nVehicle: a green van\nFavourite food: dumplings",
        ("Pilar now drives a yellow scooter.", "what do you drive", "van", "scooter"),
    ),
    (
        "Hadrik runs the stables. He has nine horses. His sister Wenna shoes them.",
        ("Hadrik now has four horses.", "how many horses do you have?", r"\b(9|nine)\b", r"\b(4|four)\b"),
    ),
    (
        "I'm Noor and I work at the museum desk.\nWe close at 5 pm.\nI studied geology.",
        ("Today the museum closes at 8 pm.", "when do you close today", r"\b(5|five)\b", r"\b(8|eight)\b"),
    ),
    (
        "You are Tavish, a mapmaker. You own a brass compass. You cannot ride.",
        ("Tavish has lost his compass.", "have you got a compass", r"\b(yes|aye|brass)", NO),
    ),
]  # fmt: skip


def main() -> None:
    for persona, (update, question, answer_before, answer_after) in CASES:
        variants = [
            ("before", [], answer_before, answer_after),
            ("after", [("system", update)], answer_after, None if answer_after == NO else answer_before),
        ]
        for kind, updates, expect, forbid in variants:
            pairs = [("system", persona), *OPENING, *updates, ("user", question)]
            messages = [{"role": role, "content": content} for role, content in pairs]
            print(json.dumps({"kind": kind, "messages": messages, "expect": expect, "forbid": forbid}))


if __name__ == "__main__":
    main()
