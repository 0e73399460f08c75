"""Convert the exports of Telegram, DiscordChatExporter and SillyTavern to rows of a speaker and a text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from ..errors import InputError
from .files import Row, enumerate_array_items, find_ignored_fields, format_excerpt, parse_fields, parse_list, parse_text
from .speakers import escape_account_name, normalize_name

SKIP_REASON_NOTICE = "notices"
SKIP_REASON_NO_TEXT = "messages without text, such as images"
SKIP_REASON_FORWARDED = "forwarded messages"

TELEGRAM_MESSAGE_TYPES = ("message", "service", "unsupported")
# The types that Discord does not generate itself. The exporter writes a type that it has no name for as a number.
DISCORD_MESSAGE_TYPES = ("Default", "Reply", "ChatInputCommand", "ContextMenuCommand", "0", "19", "20", "23")
DISCORD_CSV_FIELDS = {"authorid", "author", "date", "content"}
# The CSV format has no message type, and DiscordChatExporter writes these sentences in English for notices.
DISCORD_NOTICE_PATTERN = re.compile(
    r"(?:Pinned a message|Joined the server|Left the group|Started a thread|Changed the channel (?:icon|name)"
    r"|(?:Added|Removed) a recipient|Added .{1,40} to the group|Removed .{1,40} from the group"
    r"|Started a call that lasted [\d,]+ minutes)\.|Changed the channel name: .+"
)
SILLYTAVERN_NOTICE_TYPES = ("narrator", "comment")


class ChatLogReader:
    """A converter of chat exports.

    Args:
        character: The name of the speaker who is the assistant.
        skip_counts: Updated in place with the number of skipped messages per reason.
        ignored_fields: Updated in place with the names of the fields that are not read.
    """

    def __init__(self, character: str | None, skip_counts: Counter[str], ignored_fields: set[str]) -> None:
        self.character = character
        self.skip_counts = skip_counts
        self.ignored_fields = ignored_fields

    def convert_rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Convert chat exports to utterance rows, and yield all other rows unchanged."""
        chat_index = 0  # Each SillyTavern chat starts with a metadata line.
        character_names: set[str] = set()
        for location, value in rows:
            fields = value if isinstance(value, dict) else {}
            if isinstance(fields.get("chats"), dict):
                yield from self._convert_telegram_account(location, fields)
            elif fields.keys() >= {"guild", "channel", "messages"}:
                yield from self._convert_discord_export(location, fields)
            elif fields.keys() >= {"type", "id", "messages"} and is_telegram_chat(fields):
                yield from self._convert_telegram_chat(location, fields)
            elif fields.keys() >= DISCORD_CSV_FIELDS:
                yield from self._convert_discord_csv_row(location, fields)
            elif "mes" in fields:
                yield from self._convert_sillytavern_message(location, fields, chat_index, character_names)
            elif "chat_metadata" in fields or fields.keys() >= {"user_name", "character_name"}:
                chat_index += 1
                character_names.clear()
            else:
                yield location, value

    def _convert_sillytavern_message(
        self, location: str, fields: dict[str, Any], chat_index: int, character_names: set[str]
    ) -> Iterator[Row]:
        """Yield one message unless it is hidden or narration. Add its speaker to the chat's `character_names`."""
        extra = fields.get("extra")
        if fields.get("is_system") or (isinstance(extra, dict) and extra.get("type") in SILLYTAVERN_NOTICE_TYPES):
            self.skip_counts["hidden messages and narration"] += 1
            return
        role = "user" if fields.get("is_user") else "assistant"
        if role == "assistant" and fields.get("name"):
            character_names.add(str(fields["name"]))
        if len(character_names) > 1 and not self.character:
            raise InputError(
                f"{location}: a group chat with the characters {format_excerpt(sorted(character_names))}; "
                "select the assistant with --character"
            )
        self._record_ignored_fields(fields, "mes", "name", "is_user", "is_system")
        sender = escape_account_name(fields.get("name"), self.character) if self.character else role
        yield location, {"chat": chat_index, "sender": sender, "text": fields["mes"]}

    def _convert_telegram_account(self, location: str, account: dict[str, Any]) -> Iterator[Row]:
        self._record_ignored_fields(account, "chats", "left_chats")
        chat_lists = [parse_fields(location, account.get(key, {})).get("list", []) for key in ("chats", "left_chats")]
        chats = [chat for chat_list in chat_lists for chat in parse_list(location, chat_list, "a `list` of chats")]
        for chat_number, chat in enumerate(chats, 1):
            yield from self._convert_telegram_chat(f"{location.removesuffix(', line 1')}, chat {chat_number}", chat)

    def _convert_telegram_chat(self, chat_location: str, chat: Any) -> Iterator[Row]:
        messages = parse_list(chat_location, parse_fields(chat_location, chat).get("messages", []), "`messages`")
        for location, message in enumerate_array_items(chat_location, messages):
            fields = parse_fields(location, message)
            # Formatted text is a list of parts, each a string or an object.
            parts = fields.get("text", "")
            parts = parts if isinstance(parts, list) else [parts]
            text = "".join(str(part.get("text", "") if isinstance(part, dict) else part) for part in parts)
            if fields.get("type") == "unsupported":
                self.skip_counts["messages that Telegram could not export"] += 1
            elif fields.get("type") != "message":
                self.skip_counts[SKIP_REASON_NOTICE] += 1
            elif "forwarded_from" in message:
                self.skip_counts[SKIP_REASON_FORWARDED] += 1
            elif not text.strip():
                self.skip_counts[SKIP_REASON_NO_TEXT] += 1
            else:
                self._record_ignored_fields(fields, "type", "from", "text", "text_entities", "date", "date_unixtime")
                sender = escape_account_name(fields.get("from", "Deleted Account"), self.character)
                timestamp = fields.get("date_unixtime", fields.get("date"))
                yield location, {"chat": chat_location, "sender": sender, "text": text, "timestamp": timestamp}

    def _convert_discord_export(self, file_location: str, export: dict[str, Any]) -> Iterator[Row]:
        """Yield the messages of `export`. `character` matches either the user name or the nickname."""
        for location, message in enumerate_array_items(
            file_location, parse_list(file_location, export["messages"], "`messages`")
        ):
            fields = parse_fields(location, message)
            author = parse_fields(location, fields.get("author"))
            nickname = normalize_name(str(author.get("nickname", "")))
            is_nickname = self.character and nickname == normalize_name(self.character)
            if str(fields.get("type")) not in DISCORD_MESSAGE_TYPES:
                self.skip_counts[SKIP_REASON_NOTICE] += 1
            elif not parse_text(location, fields.get("content", ""), "`content`"):
                self.skip_counts[SKIP_REASON_NO_TEXT] += 1
            else:
                self._record_ignored_fields(fields, "type", "author", "content", "timestamp")
                sender = self.character if is_nickname else escape_account_name(author.get("name"), self.character)
                yield location, {"sender": sender, "text": fields["content"], "timestamp": fields.get("timestamp")}

    def _convert_discord_csv_row(self, location: str, fields: dict[str, Any]) -> Iterator[Row]:
        """Yield the row unless it is a notice. `character` matches an author with or without its `#1234` suffix."""
        user_name = re.sub(r"#\d{4}$", "", str(fields["author"]))
        is_user_name = self.character and normalize_name(user_name) == normalize_name(self.character)
        if DISCORD_NOTICE_PATTERN.fullmatch(str(fields["content"])):
            self.skip_counts[SKIP_REASON_NOTICE] += 1
        else:
            author = user_name if is_user_name else escape_account_name(fields["author"], self.character)
            yield location, fields | {"author": author}

    def _record_ignored_fields(self, fields: dict[str, Any], *used_fields: str) -> None:
        self.ignored_fields.update(find_ignored_fields(fields) - set(used_fields))


def is_telegram_chat(fields: dict[str, Any]) -> bool:
    messages = fields["messages"] if isinstance(fields["messages"], list) else []
    return any(
        isinstance(message, dict) and message.get("type") in TELEGRAM_MESSAGE_TYPES and "role" not in message
        for message in messages
    )
