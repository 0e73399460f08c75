import pytest

from lmedr.models.personas import MAX_FACTS, extract_facts


@pytest.mark.parametrize(
    ("written", "facts"),
    [
        (["I row.", "- I knit", "I row."], ["I row.", "I knit"]),
        (
            ["I met Dr. Ames at 10:30 p.m. in Rome. I paid $3.50!"],
            ["I met Dr. Ames at 10:30 p.m. in Rome.", "I paid $3.50!"],
        ),
        (["My daughter is Ysolde. She is 19."], ["My daughter is Ysolde. She is 19."]),
        (["i like tea . i have a dog."], ["i like tea .", "i have a dog."]),
        (["A shield costs 30 crowns."], ["A shield costs 30 crowns."]),
        (
            ["Tom is a guard. His father was a thief. He was hanged in 1802. Tom owes her forty crowns."],
            ["Tom is a guard. His father was a thief. He was hanged in 1802.", "Tom owes her forty crowns."],
        ),
        (["You are Pip. You're afraid of bats."], ["You are Pip.", "You're afraid of bats."]),
        (["She's got two cats.", "I sold my sword."], ["She's got two cats.", "I sold my sword."]),
    ],
)
def test_persona_splits_into_facts(written, facts):
    assert extract_facts(written) == facts


def test_fact_limit_is_enforced():
    lines = [f"I own book {number}." for number in range(MAX_FACTS + 1)]
    assert len(extract_facts(lines[1:])) == MAX_FACTS
    with pytest.raises(ValueError, match="at most 10,000 facts"):
        extract_facts(lines)


def test_long_prose_splits_without_rewording():
    paragraph = "Mara is a smith. " + " ".join(f"She owns hammer number {index}." for index in range(100))
    facts = extract_facts([paragraph], "Mara")
    assert facts[0] == "My name is Mara."
    assert " ".join(facts[1:]) == paragraph
    assert max(map(len, facts)) < 350
