"""Extract the fields of a character card from a PNG, CHARX or YAML file. Each is detected by its content."""

import base64
import re
import struct
import zlib
from collections.abc import Iterator
from io import SEEK_CUR
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError
from .archives import list_zip_members, translate_decoding_errors
from .expansion import ExpansionBudget
from .files import MAX_PERSONA_LENGTH, parse_json, read_lines, validate_text_length

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_CHUNK_HEADER = struct.Struct(">I4s")  # The length and the type.
PNG_CHECKSUM_SIZE = 4
PNG_CARD_KEYWORDS = (b"ccv3", b"chara")  # V3 takes precedence over V1 and V2.
CHARX_MEMBER = "card.json"
EXPORT_REMEDY = "export the card again, as JSON"
YAML_TOP_LEVEL_LINE = re.compile(r"(?m)^(?!---|\.\.\.|- )[^\s#].*")
YAML_KEY = re.compile(r"""["']?(\w+)["']?:(?:\s|$)""")
YAML_NAME_KEYS = {"name", "bot", "char_name"}
YAML_CONTENT_KEYS = {"context", "greeting", "example_dialogue", "char_persona", "char_greeting", "first_mes"}


class CardLoader(yaml.SafeLoader):
    """A YAML loader that keeps a scalar such as `No` or `12:30` as text, and rejects aliases of collections."""

    yaml_implicit_resolvers = {
        character: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias = self.check_event(yaml.AliasEvent)
        node = super().compose_node(parent, index)
        if is_alias and isinstance(node, yaml.CollectionNode):  # Nested aliases expand exponentially.
            raise yaml.YAMLError("an alias of a list or a mapping is not supported")
        return node


def is_card_file(path: Path) -> bool:
    """Return whether `path` is a PNG image, a CHARX archive or a YAML card."""
    return path.is_file() and (_is_png(path) or _is_charx(path) or _is_yaml_card(path))


def read_card_file(path: Path) -> Any:
    """Return the card in `path`, for which `is_card_file` is true, as a JSON value."""
    if _is_png(path):
        return parse_json(path, _read_png_card(path))
    if _is_charx(path):
        return parse_json(f"{path}, {CHARX_MEMBER}", "".join(read_lines(path, CHARX_MEMBER)))
    text = validate_text_length(str(path), "".join(read_lines(path)), "a YAML card", MAX_PERSONA_LENGTH)
    with translate_decoding_errors(path, "not valid YAML ({}); fix it"):
        return yaml.load(text, CardLoader)


def _read_leading_bytes(path: Path, size: int) -> bytes:
    with translate_decoding_errors(path, "cannot be read ({}); provide a readable file"), path.open("rb") as file:
        return file.read(size)


def _is_png(path: Path) -> bool:
    return _read_leading_bytes(path, len(PNG_SIGNATURE)) == PNG_SIGNATURE


def _is_charx(path: Path) -> bool:
    return CHARX_MEMBER in list_zip_members(path)


def _is_yaml_card(path: Path) -> bool:
    """Return whether `path` starts with a key, and has a card's keys. A transcript would repeat its speakers."""
    text = _read_leading_bytes(path, MAX_PERSONA_LENGTH).decode("utf-8-sig", "replace").replace("\r", "\n")
    keys: set[str] = set()
    for line in YAML_TOP_LEVEL_LINE.finditer(text):
        if key := YAML_KEY.match(line[0]):
            if key[1] in keys:
                return False
            keys.add(key[1])
        elif not keys:
            return False
    content_key_count = len(keys & YAML_CONTENT_KEYS)
    return content_key_count >= (1 if keys & YAML_NAME_KEYS else 2)


def _read_png_card(path: Path) -> str:
    """Return the JSON text that `path` embeds as base64. The pixels are not decoded."""
    chunks = {keyword: (chunk_type, body) for keyword, chunk_type, body in _read_png_card_chunks(path)}
    keyword = next((keyword for keyword in PNG_CARD_KEYWORDS if keyword in chunks), None)
    if keyword is None:
        raise InputError(f"{path}: the image contains no character card; export the card again, as PNG or JSON")
    chunk_type, body = chunks[keyword]
    with translate_decoding_errors(path, f"the embedded card is damaged ({{}}); {EXPORT_REMEDY}"):
        is_compressed = chunk_type == b"zTXt" or (chunk_type == b"iTXt" and body[0] == 1)
        if chunk_type == b"zTXt":
            body = body[1:]  # After the compression method.
        elif chunk_type == b"iTXt":
            body = body[2:].split(b"\0", 2)[2]  # After the flag, the method, the language and the translated keyword.
        if is_compressed:
            budget = ExpansionBudget(path, len(body), EXPORT_REMEDY)
            body = zlib.decompressobj().decompress(body, budget.max_size + 1)
            budget.consume(size=len(body))
        return base64.b64decode(body + b"==").decode("utf-8-sig")  # Missing padding is an error, and excess is not.


def _read_png_card_chunks(path: Path) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Yield the lowercase keyword, the type and the remaining bytes of each text chunk that has a card's keyword."""
    file_size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(len(PNG_SIGNATURE))
        while file.tell() + PNG_CHUNK_HEADER.size <= file_size:
            length, chunk_type = PNG_CHUNK_HEADER.unpack(file.read(PNG_CHUNK_HEADER.size))
            if chunk_type in (b"tEXt", b"zTXt", b"iTXt"):
                keyword, _, body = file.read(min(length, file_size)).partition(b"\0")
                if keyword.lower() in PNG_CARD_KEYWORDS:
                    yield keyword.lower(), chunk_type, body
            else:
                file.seek(length, SEEK_CUR)
            file.seek(PNG_CHECKSUM_SIZE, SEEK_CUR)
