"""Turn the model-written character files into dialogues. `README.md` describes their formats."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from lmedr.corpora import Dialogue, Utterance

from . import introductions
from .augmentation import NameSampler, add_typing_noise

TYPING_NOISE_RATE = 0.15
NEGATIVE_REPLY = re.compile(r"(No|Nope|Nay|Nah)\b")
NEGATIVE_REPLY_DROP_RATE = 0.5  # The dialogues have four replies that open with "No" for each that opens with "Yes".
QUESTION_KINDS = ("fact", "yes", "no", "unknown")
QUESTION_JOIN_RATE = 0.2
CONJUNCTIONS = ("? and ", " and ", "? also ", ", and ", "? ", " n ", "? oh and ", " + ", ". also, ")
PREMISE_RATE = 0.75  # How often a `>` line's opening line is in the dialogue.
EARLY_QUESTION_RATE = 0.2  # How often that line is also asked before its opening line.
THREADS_PER_DIALOGUE = (7, 15)
MAX_EXCHANGES = 16  # The recipe's `max_history`. A later turn could ask about one that the model no longer reads.
# How often a copy has a thread of each kind. The default is 1, for the kinds that a model learns last.
THREAD_RATES = {"remark": 0.85, "unknown": 0.3, "request": 0.3, "sense": 0.6, "fact": 0.7, "yes": 0.9, "no": 0.7}
ASIDE_RATE = 0.5  # How often a user's fact is part of another message, whose reply does not repeat it.
ASIDE_SEPARATORS = (". ", ", ", "! ", ". anyway ", " lol. ", " btw. ")
INTRODUCTION_RATE = 0.6  # How often a conversation gets a thread about the name of the user.
FALSE_PREMISE_RATE = 0.5  # How often a `yes` question with a name or a number gets a wrong one.
CONFIRMATION = re.compile(r"(Yes|Yep|Yeah|Aye|Right|Correct|That's right|Indeed)[,.] ")
NAME_OR_NUMBER = re.compile(r"(?<=[a-z] )(?:[A-Z][a-z]{2,}\b(?![ '][A-Z])|\d+\b(?![:.,]\d))")


@dataclass(frozen=True)
class Exchange:
    """One line of an exchange set. A `system` line has no reply.

    A `>` line also has a `counterfactual_reply`, which would be correct if its thread's opening line had not occurred.
    """

    kind: str
    query: str
    reply: str = ""
    counterfactual_reply: str = ""


def split_characters(text: str) -> list[str]:
    return re.split(r"(?m)^(?=# )", text)[1:]


def parse_persona(text: str, rng: random.Random) -> tuple[str, ...]:
    """Return the persona's lines. A list of first-person facts is sometimes shuffled, or joined into a paragraph."""
    lines = re.findall(r"(?m)^P: (.+)$", text)
    if all(re.match(r"(I|My)\b", line) for line in lines) and rng.random() < 0.5:
        rng.shuffle(lines)
    is_prose = all(line.endswith(".") for line in lines)
    return (" ".join(lines),) if is_prose and rng.random() < 0.2 else tuple(lines)


def build_query(text: str, rng: random.Random) -> Utterance:
    return Utterance("user", add_typing_noise(text, rng) if rng.random() < TYPING_NOISE_RATE else text)


def parse_dialogues(text: str, rng: random.Random) -> Iterator[Dialogue]:
    """Yield the conversations of one character of `dialogues.txt.gz`."""
    for conversation in text.split("\n--"):
        utterances = []
        for speaker, line in re.findall(r"(?m)^([UB]): (.+)$", conversation):
            is_dropped = bool(NEGATIVE_REPLY.match(line)) and rng.random() < NEGATIVE_REPLY_DROP_RATE
            reply = Utterance("assistant", line, (), not is_dropped)
            utterances.append(build_query(line, rng) if speaker == "U" else reply)
        yield Dialogue(parse_persona(text, rng), tuple(utterances))


def parse_threads(text: str) -> list[list[Exchange]]:
    """Return one character's threads: each opening line with the `+` and `>` lines under it."""
    threads: list[list[Exchange]] = []
    for line in text.splitlines():
        if not line.strip() or line.startswith(("# ", "P: ")):
            continue
        kind, *fields = line.split(" | ")
        expected_count = {"system": 1, ">": 3}.get(kind, 2)
        if len(fields) != expected_count:
            raise ValueError(f"a `{kind}` line has {expected_count} fields after its kind, not {len(fields)}: {line}")
        if kind not in ("+", ">"):
            threads.append([])
        threads[-1].append(Exchange(kind, *fields))
    return threads


def join_questions(threads: list[list[Exchange]], rng: random.Random) -> list[list[Exchange]]:
    """Merge some pairs of single questions into one message with both answers."""
    result: list[list[Exchange]] = []
    pending: Exchange | None = None
    for thread in threads:
        exchange = thread[0]
        if len(thread) > 1 or exchange.kind not in QUESTION_KINDS:
            result.append(thread)
        elif pending is not None:
            query = pending.query.rstrip("?.! ") + rng.choice(CONJUNCTIONS) + exchange.query
            result.append([Exchange("two_questions", query, f"{pending.reply} {exchange.reply}")])
            pending = None
        elif rng.random() < 2 * QUESTION_JOIN_RATE:
            pending = exchange
        else:
            result.append(thread)
    return result if pending is None else [*result, [pending]]


def falsify_premise(exchange: Exchange, name_sampler: NameSampler, rng: random.Random) -> Exchange:
    """Turn `are you 50` and `Yes, I'm 50.` into `are you 43` and `No, I'm 50.`, if a name or a number allows it."""
    if not (confirmation := CONFIRMATION.match(exchange.reply)):
        return exchange
    statement = exchange.reply[confirmation.end() :]
    for value in NAME_OR_NUMBER.findall(statement):
        pattern = re.compile(rf"\b{value}\b", re.IGNORECASE)
        is_negated = re.search(r"(?i)n't|\b(not|no|never)\b", statement)
        if is_negated or not (match := pattern.search(exchange.query)):
            continue
        if value.isdigit():
            wrong_value = str(abs(int(value) + rng.choice([-7, -3, -1, 1, 2, 5, 10])) or int(value) + 1)
        elif name_sampler.is_name(value):
            wrong_value = name_sampler.sample_name(rng)
        else:
            continue
        if wrong_value != value:
            query = pattern.sub(wrong_value.lower() if match[0].islower() else wrong_value, exchange.query)
            return Exchange("no", query, f"No{confirmation[0][-2]} {statement}")
    return exchange


def build_introduction(name: str, rng: random.Random) -> list[Exchange]:
    """Build a thread in which the user is called `name`."""
    statement, greeting, question, answer = (
        rng.choice(templates).format(name)
        for templates in (
            introductions.INTRODUCTIONS,
            introductions.GREETINGS,
            introductions.QUESTIONS,
            introductions.ANSWERS,
        )
    )
    return [
        Exchange("tell", statement, greeting),
        Exchange(">", question, answer, introductions.ANSWER_WITHOUT_INTRODUCTION),
    ]


def merge_asides(threads: list[list[Exchange]], rng: random.Random) -> list[list[Exchange]]:
    """Prepend some of the user's facts to the message of a single question, which is then answered alone."""
    questions = [thread for thread in threads if len(thread) == 1 and thread[0].kind in (*QUESTION_KINDS, "request")]
    merged_questions = []
    result = []
    for thread in threads:
        opening, *later = thread
        if opening.kind == "tell" and later and later[0].kind == ">" and questions and rng.random() < ASIDE_RATE:
            merged_questions.append(questions.pop())
            (question,) = merged_questions[-1]
            query = opening.query.rstrip(".! ") + rng.choice(ASIDE_SEPARATORS) + question.query
            thread = [Exchange("tell", query, question.reply), *later]
        result.append(thread)
    return [thread for thread in result if thread not in merged_questions]


def interleave_threads(threads: list[list[Exchange]], rng: random.Random) -> list[Exchange]:
    """Order threads at random. A `+` line stays behind its predecessor, and a `>` line comes at any later time."""
    timeline: list[tuple[float, list[Exchange]]] = []
    for thread in threads:
        opening, *later = group_follow_ups(thread)
        if not later:
            timeline.append((rng.random(), opening))
            continue
        early_time, opening_time, late_time = sorted([rng.random() ** 2, rng.random() ** 2, rng.random() ** 0.5])
        question = later[0][0]
        without_premise = [replace(question, reply=question.counterfactual_reply, counterfactual_reply=question.reply)]
        if rng.random() >= PREMISE_RATE:
            timeline.append((rng.random(), without_premise))
            continue
        if opening[0].kind != "tell" and rng.random() < EARLY_QUESTION_RATE:
            timeline.append((early_time, without_premise))
        elif opening[0].kind == "system":
            opening_time = 0  # The model's input does not show when it came, and this saves a split.
        timeline += [(opening_time, opening), *((late_time, group) for group in later)]
    return [exchange for _, group in sorted(timeline, key=lambda entry: entry[0]) for exchange in group]


def group_follow_ups(thread: list[Exchange]) -> list[list[Exchange]]:
    """Split a thread before each `>` line."""
    groups: list[list[Exchange]] = []
    for exchange in thread:
        if exchange.kind != "+":
            groups.append([])
        groups[-1].append(exchange)
    return groups


def compose_dialogues(text: str, rng: random.Random, name_sampler: NameSampler) -> Iterator[Dialogue]:
    """Yield conversations that use each thread of one exchange set at most once.

    A system message joins the end of the persona, as it does in a chat. The conversation is therefore split there, and
    the second part has the first part's replies as history only.
    """
    threads = [thread for thread in parse_threads(text) if rng.random() < THREAD_RATES.get(thread[0].kind, 1)]
    for thread in threads:
        if thread[0].kind == "yes" and rng.random() < FALSE_PREMISE_RATE:
            thread[0] = falsify_premise(thread[0], name_sampler, rng)
    rng.shuffle(threads)
    while threads:
        count = rng.randint(*THREADS_PER_DIALOGUE)
        selected_threads, threads = threads[:count], threads[count:]
        queries = " ".join(exchange.query for thread in selected_threads for exchange in thread)
        if not introductions.NAME_QUESTION.search(queries) and rng.random() < INTRODUCTION_RATE:
            selected_threads.insert(0, build_introduction(name_sampler.sample_name(rng), rng))
        exchanges = interleave_threads(join_questions(merge_asides(selected_threads, rng), rng), rng)
        persona = parse_persona(text, rng)
        utterances: list[Utterance] = []
        for exchange in exchanges[:MAX_EXCHANGES]:
            if exchange.kind == "system":
                yield Dialogue(persona, tuple(utterances))
                persona += (exchange.query,)
                utterances = [replace(old, is_learned=False) if old.role == "assistant" else old for old in utterances]
            else:
                distractors = (exchange.counterfactual_reply,) if exchange.counterfactual_reply else ()
                utterances += [build_query(exchange.query, rng), Utterance("assistant", exchange.reply, distractors)]
        yield Dialogue(persona, tuple(utterances))
