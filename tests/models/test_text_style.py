import random

import pytest

from lmedr import TextStyle
from lmedr.corpora import read_dialogues
from lmedr.families.convert import CORPUS_SETTINGS
from lmedr.models.spelling import restore_casing

PERSONACHAT, AVSD = CORPUS_SETTINGS["personachat"][0], CORPUS_SETTINGS["avsd"][0]


@pytest.mark.parametrize(
    ("style", "text", "normalized", "detokenized"),
    [
        (PERSONACHAT, "Hi! Any pets?", "hi ! any pets ?", "Hi! Any pets?"),
        (PERSONACHAT, "Yes,  I’m a nurse.", "yes , i'm a nurse .", "Yes, I'm a nurse."),
        (PERSONACHAT, 'I won 20,000 (at "poker")', 'i won 20,000 ( at " poker " )', 'I won 20,000 (at "poker")'),
        (AVSD, "No, he doesn't.", "no , he doesn 't .", "No, he doesn't."),
        (TextStyle(), "ahoy,  McCoy !", "ahoy, McCoy !", "ahoy, McCoy !"),
    ],
)
def test_normalize_and_detokenize_text(style, text, normalized, detokenized):
    assert style.normalize_text(text) == style.normalize_text(normalized) == normalized
    assert style.detokenize_text(normalized) == detokenized


@pytest.mark.parametrize("seed", range(30))
def test_numbers_and_urls_round_trip(seed):
    rng = random.Random(seed)
    number = rng.randint(1, 999)
    spans = [
        f"${number}.50",
        f"{number % 12}:30 p.m. sharp",
        f"{number},200",
        f"1, {number + 100}, 300",
        f"v{number}.2.1",
    ]
    spans += [f"bob.{number}@example.com", f"https://example.org/i/{number}?q=i", "example.com", "the u.s. army"]
    text = f"Well, {rng.choice(spans)} and {rng.choice(spans)}{rng.choice('.?!')} Yes ({rng.choice(spans)})."
    normalized = PERSONACHAT.normalize_text(text)
    assert (
        PERSONACHAT.detokenize_text(normalized) == text
        and PERSONACHAT.normalize_text(normalized) == normalized
        and "well , " in normalized
    )


@pytest.mark.parametrize(
    "span",
    [
        *("$.99", "£.50", ".45", "-.5", "bbc.co.uk", "tata.co.in", "spiegel.de/politik?x=1", "my-site.dev:8080/a"),
        *("file.txt", "setup.py", "song.mp3", "data.tar.gz", "notes.v2.docx", "*.csv", ".env", "node.js"),
        *("Ph.D.", "Ph.D", "M.Sc.", "LL.M.", "D.Phil.", "U.S.", "README.md", "Node.js", ".NET", "x.org/A\\d"),
    ],
)
@pytest.mark.parametrize("style", [PERSONACHAT, AVSD])
def test_dotted_span_round_trips(style, span):
    text = f"Well, I said {span} twice ({span}). Fine, I'd say."
    normalized = style.normalize_text(text)
    assert normalized.split().count(span.lower()) == 2
    assert style.normalize_text(normalized) == normalized
    assert restore_casing(style.detokenize_text(normalized), [text], str.isalpha) == text


@pytest.mark.parametrize("text", ["hi.how are you", "a room.he sits", "me too.it is", "ok.thx", "you.re", "wait...so"])
def test_missing_space_is_split(text):
    assert PERSONACHAT.normalize_text(text).split() == text.replace(".", " . ").split()


def test_hyphenated_number_round_trips():
    reply = PERSONACHAT.detokenize_text(PERSONACHAT.normalize_text("I am fifty-two."))
    assert restore_casing(reply, ["She is fifty-two."], lambda word: False) == "I am fifty-two."


def test_detokenize_joins_thousands():
    assert PERSONACHAT.detokenize_text("i won 20 , 000 .") == "I won 20,000."


@pytest.mark.parametrize("fact", ["Well, I keep goats.", "well , i keep goats .", "Well, I keep goats"])
def test_persona_fact_attaches_period(fact):
    assert PERSONACHAT.normalize_text(fact, persona=True) == "well , i keep goats."


@pytest.mark.parametrize("lines", [["Hi! I'm Ada.", "Yes, it is."], ["lol yes, totally.", "no way!"], ["你好"], []])
def test_untokenized_corpus_gets_default_style(lines):
    assert TextStyle.detect_style(lines, []) == TextStyle()


@pytest.mark.parametrize(
    ("file", "style", "min_unchanged_fraction"),
    [("convai2/valid_self_original.txt.gz", PERSONACHAT, 1), ("avsd/valid_set4DSTC7-AVSD.json.gz", AVSD, 0.99)],
)
def test_real_corpus_style_is_detected(data_directory, file, style, min_unchanged_fraction):
    dialogues = read_dialogues(data_directory / file)
    lines = [utterance.text for dialogue in dialogues for utterance in dialogue.utterances]
    facts = [fact for dialogue in dialogues for fact in dialogue.persona]
    assert TextStyle.detect_style(lines, facts) == style
    assert sum(style.normalize_text(line) == line for line in lines) >= min_unchanged_fraction * len(lines)
    assert sum(style.normalize_text(fact, persona=True) == fact for fact in facts) >= min_unchanged_fraction * len(
        facts
    )
