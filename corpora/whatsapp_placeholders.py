"""Remove the text that WhatsApp writes for media, locations, polls, calls, edits and deleted messages.

Most placeholders are recognized by their structure, which is the same in every language. Android writes the rest as
plain text, so they are listed per language.
"""

import re
from collections.abc import Iterable

# Case-folded, without the final period.
PLAIN_PLACEHOLDERS = {
    "null",
    *("missed voice call", "missed video call", "missed group voice call", "missed group video call"),
    *("live location shared", "waiting for this message"),
    *("this message was deleted", "you deleted this message", "this message was deleted by admin"),
    *("تم حذف هذه الرسالة", "لقد حذفت هذه الرسالة"),
    *("diese nachricht wurde gelöscht", "du hast diese nachricht gelöscht"),
    *("se eliminó este mensaje", "eliminaste este mensaje", "este mensaje fue eliminado"),
    *("ce message a été supprimé", "vous avez supprimé ce message"),
    *("pesan ini telah dihapus", "anda telah menghapus pesan ini"),
    *("questo messaggio è stato eliminato", "hai eliminato questo messaggio"),
    *("dit bericht is verwijderd", "je hebt dit bericht verwijderd", "u hebt dit bericht verwijderd"),
    *("ta wiadomość została usunięta", "wiadomość została usunięta"),
    *("mensagem apagada", "esta mensagem foi apagada", "você apagou esta mensagem"),
    *("данное сообщение удалено", "это сообщение удалено", "вы удалили данное сообщение", "вы удалили это сообщение"),
    *("bu mesaj silindi", "bu mesajı sildiniz"),
    *("此消息已删除", "你删除了此消息"),
}
KNOWN_ATTACHMENT_LABELS = {
    *("file attached", "archivo adjunto", "arquivo anexado", "bestand bijgevoegd"),
    *("Datei angehängt", "dosya ekli", "fichier joint"),
}
FILE_NAME = r".+\.\w{2,5}"
ATTACHMENT_LABEL = r"[\u200e\u200f]? \((?P<label>[^()]+)\)"
ATTACHMENT_PATTERN = re.compile(rf"[\u200e\u200f]?(?P<file_name>{FILE_NAME}){ATTACHMENT_LABEL}")
GENERATED_ATTACHMENT_PATTERN = re.compile(rf"\b[A-Z]{{3}}-\d{{8}}-WA\d+\.\w*{ATTACHMENT_LABEL}")
LOCATION_PATTERN = re.compile(r"[^:]{1,30}: https://maps\.google\.com/\?q=-?[\d.]+,-?[\d.]+")
POLL_PATTERN = re.compile(r"(?P<title>[^\W\d]+) ?:\n.+(?:\n(?P<option>[^\W\d]+) ?: .*\([^()\d\n]*\d[^()\n]*\))+")
BRACKETED_SUFFIX_PATTERN = re.compile(r"(?:^|\s)(?P<mark>[\u200e\u200f]?)<(?P<phrase>[^<>\d@=/\n]+)>$")


def find_attachment_labels(lines: Iterable[str]) -> set[str]:
    """Return the known translations of `file attached`, and those after a file name that WhatsApp generated."""
    matches = filter(None, map(GENERATED_ATTACHMENT_PATTERN.search, lines))
    return KNOWN_ATTACHMENT_LABELS | {match["label"] for match in matches}


def remove_placeholders(lines: list[str], attachment_labels: set[str], has_ios_media_mark: bool) -> str:
    """Return the text that the sender typed, including a caption. It is empty if there is none.

    Args:
        lines: The lines of one message, without the timestamp and the sender.
        attachment_labels: The result of `find_attachment_labels`.
        has_ios_media_mark: Whether U+200E precedes the timestamp, in which case the message ends with a placeholder.
    """
    text = remove_bracketed_notice("\n".join(lines).strip())
    if has_ios_media_mark:
        text = text.partition("\u200e")[0].strip()
        return "" if re.fullmatch(rf"{FILE_NAME}(?s: •.*)?", text) else text
    first_line, _, caption = text.partition("\n")
    attachment = ATTACHMENT_PATTERN.fullmatch(first_line)
    if attachment and attachment["label"] in attachment_labels:
        return caption.removeprefix(attachment["file_name"]).strip()
    if not remove_bracketed_notice(first_line):
        return caption.strip()
    return "" if is_placeholder(text) else text


def remove_bracketed_notice(text: str) -> str:
    """Remove a final notice such as `<Media omitted>` or `<This message was edited>`, but not `<b>` or `<sigh>`."""
    match = BRACKETED_SUFFIX_PATTERN.search(text)
    if not match:
        return text
    phrase = match["phrase"]
    is_sentence = not phrase[0].islower() and not (phrase.isascii() and (phrase.istitle() or phrase.isupper()))
    return text[: match.start()].rstrip() if match["mark"] or is_sentence else text


def is_placeholder(text: str) -> bool:
    poll = POLL_PATTERN.fullmatch(text)
    return bool(
        text.startswith("\u200e")  # iOS marks all of its placeholders and notices.
        or text.lstrip("\u200f").casefold().rstrip(".。") in PLAIN_PLACEHOLDERS
        or re.fullmatch(r"<[^<> ]+ [^<>]+>", text)
        or LOCATION_PATTERN.fullmatch(text)
        or (poll and poll["title"].isupper() and poll["option"].isupper())
    )
