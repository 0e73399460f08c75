"""Generate a short synthetic dialogue in which each correct reply follows from the facts."""

import random
from collections.abc import Callable, Sequence
from typing import Any

from ..records import Dialogue, Utterance
from .facts import Fact, Topic, capitalize_first, fill_template, join_sentences, lowercase_first_word, swap_person
from .values import sample_slot_values

MIN_TURNS_PER_DIALOGUE = 4
MAX_TURNS_PER_DIALOGUE = 7  # The default `max_history`. Beyond it, a fact that the user asks about may be truncated.


class DialogueGenerator:
    """One dialogue in progress. Each `add_*` action appends an exchange with likely errors as distractors."""

    def __init__(self, topics: Sequence[Topic], phrases: dict[str, list[Any]], rng: random.Random) -> None:
        self.topics = topics
        self.name_topic = topics[0]
        self.phrases = phrases
        self.rng = rng
        self.utterances: list[Utterance] = []
        self.character_facts: list[Fact] = []  # The persona, and the facts that the character has stated since.
        self.user_facts: list[Fact] = []  # The facts that the user has stated.
        self.queried_facts: list[Fact] = []
        persona_size = rng.randint(3, 6)
        while len(self.character_facts) < persona_size:
            repeats_topic = self.character_facts and self.character_facts[-1].topic.keys and rng.random() < 0.35
            allowed_topics = [self.character_facts[-1].topic] if repeats_topic else self.topics
            self.character_facts.append(self.sample_new_fact(self.character_facts, allowed_topics))

    def generate_dialogue(self) -> Dialogue:
        """Sample actions until the dialogue has its number of turns, and return it."""
        rng = self.rng
        persona = [fact.statement for fact in rng.sample(self.character_facts, len(self.character_facts))]
        action_weights = {
            self.add_question: 9,
            self.add_follow_up: 12,
            self.add_yes_no_question: 12,
            self.add_false_premise: 4,
            self.add_negated_premise: 6,
            self.add_true_premise: 4,
            self.add_declined_offer: 6,
            self.add_user_fact: 2,
            self.add_memory_question: 4,
            self.add_character_fact: 1,
            self.add_unanswerable_question: 1,
            self.add_small_talk: 6,
        }
        turn_count = rng.randint(MIN_TURNS_PER_DIALOGUE, MAX_TURNS_PER_DIALOGUE)
        if rng.random() < 0.4:  # The user's first fact is queried last, which simulates a retrieved exchange.
            del action_weights[self.add_memory_question]
            rng.choice([self.add_introduction, self.add_introduction, self.add_user_fact])()
        elif rng.random() < 0.4:
            self._add_exchange(*self.sample_phrase("openings"))
        while len(self.utterances) < 2 * (turn_count - 1):  # An action whose precondition fails adds nothing.
            rng.choices(list(action_weights), list(action_weights.values()))[0]()
        final_actions = [self.add_memory_question] * 8 + [self.add_question, self.add_farewell]
        while len(self.utterances) < 2 * turn_count:
            rng.choice(final_actions)()
        return Dialogue(tuple(persona), tuple(self.utterances))

    def add_question(self) -> None:
        """Add a question about one of the character's facts."""
        fact = self._select_next_fact()
        self._add_answer(join_sentences(self.sample_phrase("question_prefixes"), fact.sample_question(self.rng)), fact)

    def add_follow_up(self) -> None:
        """Add an elliptical question, such as `And a helmet?`, directly after a question on the same topic."""
        if not self.queried_facts:
            return
        last_fact = self.queried_facts[-1]
        if last_fact not in self.character_facts or last_fact.value not in self.utterances[-1].text:
            return
        for fact in self.character_facts:
            has_noun_for_key = not fact.slot_values["question_key"] and len(fact.slot_values) == 1
            if fact.topic is last_fact.topic and fact not in self.queried_facts and has_noun_for_key:
                question = fact.fill_slots(fact.topic.questions[0])
                preceding_words = question.partition(fact.key)[0].split()[-1:]
                articles = [word for word in preceding_words if word in ("a", "an", "the", "your")]
                self._add_answer(self.sample_phrase("follow_ups").format(" ".join([*articles, fact.key])), fact)
                return

    def add_yes_no_question(self) -> None:
        """Add a question such as `Do you have kids?`, whose reply and distractor differ mainly in the first word."""
        fact = self._select_unqueried_fact(lambda topic: topic.answered_yes or topic.answered_no)
        if fact is None:
            return
        topic = fact.topic
        question = self.rng.choice(topic.answered_yes + topic.answered_no)
        yes_prefix = self.sample_phrase("yes_prefixes")
        no_prefix = self.sample_phrase("no_prefixes")
        correct_prefix, incorrect_prefix = (
            (yes_prefix, no_prefix) if question in topic.answered_yes else (no_prefix, yes_prefix)
        )
        distractors = [
            join_sentences(incorrect_prefix, fact.statement),
            *(join_sentences(incorrect_prefix, fact.fill_slots(text)) for text in topic.negations[:1]),
        ]
        suffix = self.sample_phrase("reply_suffixes")
        reply = join_sentences(correct_prefix, fact.sample_paraphrase(self.rng))
        reply, *distractors = (f"{text} {suffix}".strip() for text in [reply, *distractors])
        query = join_sentences(self.sample_phrase("question_prefixes"), fact.fill_slots(question))
        self._add_exchange(query, reply, distractors)

    def add_false_premise(self) -> None:
        """Add a query that assumes an incorrect value for a fact, and the correction."""
        rng = self.rng
        fact = self._select_next_fact()
        counterfactual = fact.sample_counterfactual(rng)
        if fact.topic.presuppositions and rng.random() < 0.5:
            query = counterfactual.fill_slots(rng.choice(fact.topic.presuppositions))
            self._add_correction(query, counterfactual.sample_paraphrase(rng), fact, f"No, not {counterfactual.value}.")
        else:
            query = self._sample_leading_question(counterfactual)
            self._add_correction(query, counterfactual.sample_paraphrase(rng), fact, self.sample_phrase("denials"))

    def add_negated_premise(self) -> None:
        """Add a query that asserts the negation of a fact, and the correction."""
        fact = self._select_unqueried_fact(lambda topic: topic.negations)
        if fact is not None:
            claim = fact.fill_slots(self.rng.choice(fact.topic.negations))
            self._add_correction(self._format_claim(claim), claim, fact, self.sample_phrase("denials"))

    def add_true_premise(self) -> None:
        """Add a query that assumes a true fact, and the confirmation."""
        rng = self.rng
        fact = self._select_next_fact()
        query = self._sample_leading_question(fact)
        prefix = self.sample_phrase("agreements")
        if fact.topic.presuppositions and rng.random() < 0.5:
            query = fact.fill_slots(rng.choice(fact.topic.presuppositions))
            prefix = self.sample_phrase("presupposition_agreements")
        denial = self.sample_phrase("denials")
        distractors = [
            join_sentences(denial, fact.statement),
            join_sentences(denial, fact.sample_counterfactual(rng).statement),
        ]
        self._add_exchange(query, join_sentences(prefix, fact.sample_paraphrase(rng)), distractors)

    def add_declined_offer(self) -> None:
        """Add an offer that a fact rules out, and the refusal."""
        fact = self._select_unqueried_fact(lambda topic: topic.offers)
        if fact is not None:
            reply = join_sentences(self.sample_phrase("refusals"), fact.sample_paraphrase(self.rng))
            distractors = [
                self.sample_phrase("acceptances"),
                join_sentences(self.sample_phrase("yes_prefixes"), fact.statement),
            ]
            self._add_exchange(fact.fill_slots(self.rng.choice(fact.topic.offers)), reply, distractors)

    def add_introduction(self) -> None:
        """Add the user's name, alone or followed by another fact, a question or small talk."""
        rng = self.rng
        name_fact = Fact.sample_from_topic(self.name_topic, rng)
        self.user_facts.append(name_fact)
        query = join_sentences(self.sample_phrase("introductions"), name_fact.statement)
        greeting = self.sample_phrase("greetings")
        answer = ""
        if rng.random() < 0.3:
            self.user_facts.append(self._sample_user_fact(self.topics))
            query += f" {self.user_facts[-1].statement}"
        elif rng.random() < 0.4:
            queried_fact = self._select_next_fact()
            query += f" {queried_fact.sample_question(rng)}"
            greeting = self.phrases["greetings"][0]
            answer = f" {queried_fact.sample_paraphrase(rng)}"
        elif rng.random() < 0.5:
            remark, response = self._sample_small_talk()
            query += f" {remark}"
            greeting = self.phrases["greetings"][0]
            answer = f" {response}"
        distractors = [
            greeting.format(name_fact.sample_counterfactual(rng).value) + answer,
            name_fact.statement + answer,
        ]
        self._add_exchange(query, greeting.format(name_fact.value) + answer, distractors)

    def add_user_fact(self) -> None:
        """Add a fact about the user, often on a topic that the character also has a fact about."""
        fact = self._sample_user_fact(self.rng.choice([self.topics, [fact.topic for fact in self.character_facts]]))
        self.user_facts.append(fact)
        denial = join_sentences(self.sample_phrase("denials"), self.rng.choice(self.character_facts).statement)
        self._add_exchange(fact.statement, self.sample_phrase("acknowledgements"), [denial])

    def add_memory_question(self) -> None:
        """Add a question about a fact that the user stated earlier."""
        pending_facts = [fact for fact in self.user_facts if fact not in self.queried_facts]
        if not pending_facts:
            return
        fact = pending_facts[0]
        self.queried_facts.append(fact)
        same_topic_facts = [other for other in self.character_facts if other.topic is fact.topic]
        competing_facts = same_topic_facts or [fact.sample_counterfactual(self.rng)]
        distractors = [
            fact.statement,
            swap_person(competing_facts[0].statement),
            competing_facts[0].statement,
            self.sample_phrase("unknown_user_fact_replies"),
        ]
        answer = (
            fact.fill_slots(fact.topic.facts[0]) if fact.topic is self.name_topic else fact.sample_paraphrase(self.rng)
        )
        self._add_exchange(self._sample_question_about_user(fact), swap_person(answer), distractors)

    def add_farewell(self) -> None:
        """Add a farewell in which each speaker uses the other's name, if it is known."""
        character_name = "".join(f", {fact.value}" for fact in self.character_facts if fact.topic is self.name_topic)
        user_name = "".join(f", {fact.value}" for fact in self.user_facts if fact.topic is self.name_topic)
        farewell = self.sample_phrase("farewells")
        distractors = [farewell.format(character_name), self.rng.choice(self.character_facts).statement]
        self._add_exchange(
            self.sample_phrase("user_farewells").format(character_name), farewell.format(user_name), distractors
        )

    def add_character_fact(self) -> None:
        """Add a new fact about the character, which later queries may refer to."""
        fact = self.sample_new_fact(self.character_facts, self.topics)
        if not fact.topic.is_world_fact:
            self.character_facts.append(fact)
            self._add_exchange(self.sample_phrase("invitations"), fact.statement)

    def add_unanswerable_question(self) -> None:
        """Add a question about the user or the world that the context does not answer."""
        fact = self.sample_new_fact(
            self.character_facts + self.user_facts, self.rng.choice([self.topics, self.topics, [self.name_topic]])
        )
        if fact.topic.is_world_fact:
            self._add_exchange(
                fact.sample_question(self.rng),
                self.sample_phrase("unknown_world_fact_replies"),
                [fact.statement, self.character_facts[0].statement],
            )
        else:
            distractors = [swap_person(fact.statement), fact.statement]
            self._add_exchange(
                self._sample_question_about_user(fact), self.sample_phrase("unknown_user_fact_replies"), distractors
            )

    def add_small_talk(self) -> None:
        """Add a remark or question that is unrelated to all facts."""
        query, reply = self._sample_small_talk()
        irrelevant_statement = self.rng.choice(self.character_facts).statement
        denial = join_sentences(self.sample_phrase("denials"), irrelevant_statement)
        self._add_exchange(query, reply, [irrelevant_statement, denial, f"{reply} {irrelevant_statement}"])

    def _sample_small_talk(self) -> list[str]:
        exchange = self.sample_phrase("small_talk")
        slot_values = sample_slot_values(exchange, self.rng)
        return [fill_template(text, **slot_values) for text in exchange]

    def _add_correction(self, query: str, claim: str, fact: Fact, denial: str) -> None:
        distractors = [
            join_sentences(self.sample_phrase("agreements"), claim),
            self.sample_phrase("bare_agreements"),
            join_sentences(self.sample_phrase("agreements"), fact.statement),
            join_sentences(f"No, not {fact.value}.", fact.statement),
        ]
        self._add_exchange(query, join_sentences(denial, fact.sample_paraphrase(self.rng)), distractors)

    def _add_answer(self, query: str, fact: Fact) -> None:
        rng = self.rng
        suffix = "" if fact.topic.is_world_fact else self.sample_phrase("reply_suffixes")
        other = rng.choice([other for other in self.character_facts if other is not fact])
        same_topic_facts = [user_fact for user_fact in self.user_facts if user_fact.topic is fact.topic]
        competing_facts = same_topic_facts or [fact.sample_counterfactual(rng)]
        incorrect_answers = [
            competing_facts[0].sample_paraphrase(rng),
            other.sample_paraphrase(rng),
            join_sentences(self.sample_phrase("no_prefixes"), fact.statement),
        ]
        distractors = [f"{text} {suffix}".strip() for text in incorrect_answers]
        if fact not in self.queried_facts:
            self.queried_facts.append(fact)
        self._add_exchange(query, f"{fact.sample_paraphrase(rng)} {suffix}".strip(), distractors)

    def _sample_leading_question(self, fact: Fact) -> str:
        """Sample a question that presupposes `fact`."""
        if self.rng.random() < 0.5:
            return fact.fill_slots(self.rng.choice(fact.topic.leading_questions))
        return self._format_claim(
            fact.sample_paraphrase(self.rng) if self.rng.random() < 0.4 else fact.fill_slots(fact.topic.facts[0])
        )

    def _format_claim(self, statement: str) -> str:
        second_person_statement = lowercase_first_word(swap_person(statement))
        if not second_person_statement.endswith(".m."):
            second_person_statement = second_person_statement.removesuffix(".")
        return capitalize_first(self.sample_phrase("claims").format(second_person_statement)).replace("..", ".")

    def _sample_question_about_user(self, fact: Fact) -> str:
        if fact.topic is self.name_topic:
            return self.sample_phrase("name_questions")
        return join_sentences(self.sample_phrase("reminders"), swap_person(fact.fill_slots(fact.topic.questions[0])))

    def _sample_user_fact(self, topics: Sequence[Topic]) -> Fact:
        """Sample a new fact about the user, excluding names and world facts."""
        fact = self.sample_new_fact(self.user_facts, topics)
        if fact.topic.is_world_fact or fact.topic is self.name_topic:
            return self._sample_user_fact(self.topics)
        return fact

    def _select_next_fact(self) -> Fact:
        """Select a character fact, preferring those not yet queried, and mark it as queried."""
        unqueried_facts = [fact for fact in self.character_facts if fact not in self.queried_facts]
        fact = self.rng.choice(unqueried_facts or self.character_facts)
        self.queried_facts.append(fact)
        return fact

    def _select_unqueried_fact(self, predicate: Callable[[Topic], object]) -> Fact | None:
        """Select the first unqueried character fact whose topic satisfies `predicate`, and mark it as queried."""
        fact = next(
            (fact for fact in self.character_facts if predicate(fact.topic) and fact not in self.queried_facts), None
        )
        if fact is not None:
            self.queried_facts.append(fact)
        return fact

    def sample_new_fact(self, existing_facts: Sequence[Fact], topics: Sequence[Topic]) -> Fact:
        """Sample a fact from `topics`. If it conflicts with `existing_facts`, resample from all topics."""
        topic = self.rng.choices(topics, [topic.weight for topic in topics])[0]
        fact = Fact.sample_from_topic(topic, self.rng)
        if any(fact.conflicts_with(other) for other in existing_facts):
            return self.sample_new_fact(existing_facts, self.topics)
        return fact

    def sample_phrase(self, category: str) -> Any:
        return self.rng.choice(self.phrases[category])

    def _add_exchange(self, query: str, reply: str, distractors: Sequence[str] = ()) -> None:
        unique_distractors = tuple(dict.fromkeys(text for text in distractors if text != reply))
        self.utterances += [Utterance("user", query), Utterance("assistant", reply, unique_distractors)]
