"""Expand the macros of a character card deterministically: those of the V3 specification, and SillyTavern's."""

import re
from collections import Counter

from ..errors import InputError
from .files import MAX_PERSONA_LENGTH

CHARACTER = "{{char}}"
USER = "{{user}}"
DELIMITER = re.compile(r"(?i)(\{\{(?!\{)|\}\}|<bot>|<char>|<user>)")
LEGACY_PLACEHOLDERS = {"<bot>": CHARACTER, "<char>": CHARACTER, "<user>": USER}
MACRO_CALL = re.compile(r"(?s)\s*(?P<name>//|[#/.$]?\w*)\s*(?P<separator>::?|=)?(?P<argument>.*)")
CONSTANT_MACROS = {
    **dict.fromkeys(["char", "bot", "charifnotgroup", "group", "groupnotmuted"], CHARACTER),
    **dict.fromkeys(["user", "notchar"], USER),
    **dict.fromkeys(["//", "comment", "hidden_key", "banned", "noop", "trim", "original"], ""),
    **dict.fromkeys(["newline", "br"], "\n"),
    "space": " ",
}
# These read a front end's clock, chat or settings, or repeat another field of the card.
FRONT_END_MACRO = re.compile(
    r"(iso)?(time|date)|time_utc|timediff|datetimeformat|weekday|idle_?duration|\w*(message|swipe)(id)?|\w*prompt"
    r"|input|model|pipe|summary|mesexamples(raw)?|(char)?(persona|description|personality|scenario|version)"
)
FALSE_CONDITIONS = {"", "0", "false", "off"}
DICE_FORMULA = re.compile(r"(?i)(?:(\d{1,9})?d)?\d+([+-]\d{1,9})?")
MAX_CARD_LENGTH = 2 * MAX_PERSONA_LENGTH  # Characters of all texts, and of the values of their macros.


class MacroExpander:
    """An expander for the texts of one card, which share their variables.

    Args:
        location: The card's location, for error messages.
        name: The value of `{{char}}`.
        skip_counts: Counts the macros that have no value.
    """

    def __init__(self, location: str, name: str, skip_counts: Counter[str]) -> None:
        self.location = location
        self.name = name
        self.skip_counts = skip_counts
        self.variables: dict[str, str] = {}
        self.expanded_length = 0

    def expand_macros(self, text: str) -> str:
        """Expand `text` from the innermost macro outward, leaving the speakers as `CHARACTER` and `USER`."""
        self._count_expansion(len(text))
        buffers: list[list[str]] = [[]]  # The output, then the body of each open macro.
        blocks = [True]  # Whether the top level and each open `{{if}}` block is selected.
        for token in DELIMITER.split(text):
            if token == "{{":
                buffers.append([])
            elif token == "}}" and len(buffers) > 1:
                body = "".join(buffers.pop())
                if not self._update_blocks(body, blocks) and blocks[-1]:
                    buffers[-1].append(self._evaluate_macro(body))
                    self._count_expansion(len(buffers[-1][-1]))
            elif blocks[-1] or len(buffers) > 1:
                buffers[-1].append(LEGACY_PLACEHOLDERS.get(token.lower(), token))
        return "{{".join(map("".join, buffers))

    def substitute_names(self, text: str, user_name: str) -> str:
        """Replace the speakers in the expanded `text` by the character's name and `user_name`."""
        self._count_expansion(text.count(CHARACTER) * len(self.name))
        return text.replace(USER, user_name).replace(CHARACTER, self.name).strip()

    def _count_expansion(self, length: int) -> None:
        self.expanded_length += length
        if self.expanded_length > MAX_CARD_LENGTH:
            raise InputError(
                f"{self.location}: the card's texts and macros exceed {MAX_CARD_LENGTH:,} characters; shorten them"
            )

    def _update_blocks(self, body: str, blocks: list[bool]) -> bool:
        """Apply the macro `body` to `blocks` if it opens, switches or closes one, and return whether it did."""
        name, _, argument = _parse_call(body)
        if name in ("if", "#if") and "::" not in argument:
            blocks.append(blocks[-1] and self._evaluate_condition(argument))
            self.skip_counts["conditional blocks that are not selected"] += not blocks[-1]
        elif name == "else" and len(blocks) > 1:
            blocks[-1] = blocks[-2] and not blocks[-1]
        elif name in ("/if", "/") and len(blocks) > 1:
            blocks.pop()
        else:
            return False
        return True

    def _evaluate_condition(self, condition: str) -> bool:
        operand = condition.strip().removeprefix("!").strip()
        if operand.startswith((".", "$")):
            operand = self.variables.get(operand[1:], "")
        return (operand.strip().lower() in FALSE_CONDITIONS) == condition.strip().startswith("!")

    def _evaluate_macro(self, body: str) -> str:
        """Return the value of `{{body}}`. A random macro has its first or lowest value."""
        name, separator, argument = _parse_call(body)
        first_argument, _, other_arguments = argument.partition("::")
        if name in CONSTANT_MACROS:
            return CONSTANT_MACROS[name]
        if body.strip().casefold() == self.name.casefold():
            return CHARACTER
        if name in ("random", "pick"):
            first_choice = first_argument if "::" in argument else re.split(r"(?<!\\),", argument)[0]
            return first_choice.replace("\\,", ",").strip()
        if name == "roll" and (dice := DICE_FORMULA.fullmatch(argument.replace(" ", ""))):
            return str(int(dice[1] or 1) + int(dice[2] or 0))
        if name == "reverse":
            return self.substitute_names(argument, "")[::-1]
        if name == "if":
            return other_arguments if self._evaluate_condition(first_argument) else ""
        if name in ("setvar", "setglobalvar"):
            self.variables[first_argument.strip()] = other_arguments.strip()
        elif name in ("getvar", "getglobalvar"):
            return self.variables.get(argument.strip(), "")
        elif name.startswith((".", "$")) and separator == "=":
            self.variables[body.partition("=")[0].strip()[1:]] = argument.strip()
        elif name.startswith((".", "$")):
            return self.variables.get(body.strip()[1:], "")
        elif separator == "::" or name.startswith(("#", "/")) or FRONT_END_MACRO.fullmatch(name):
            self.skip_counts["macros that only a front end can evaluate"] += 1
        else:  # Front ends leave other text in braces as it is.
            return "{{" + body + "}}"
        return ""


def _parse_call(body: str) -> tuple[str, str | None, str]:
    """Split a macro's `body` into its lowercase name, the separator after it, and its argument."""
    call = MACRO_CALL.match(body)
    assert call is not None  # Every part of the pattern is optional.
    return call["name"].lower(), call["separator"], call["argument"]
