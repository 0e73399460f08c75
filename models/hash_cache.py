"""A least recently used cache whose misses are computed in one batch."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import islice


class HashCache[Key: Hashable, Value]:
    """An LRU cache that stores only the hash of each key, so that it retains no text of a conversation.

    `functools.lru_cache` retains its keys, and computes one miss at a time.
    """

    def __init__(self, max_size: int) -> None:
        self.max_size = max_size
        self.entries: dict[int, Value] = {}  # By hash, least recently used first.

    def get_values(self, keys: Sequence[Key], compute_values: Callable[[set[Key]], Mapping[Key, Value]]) -> list[Value]:
        """Return the value of each key, calling `compute_values` once with all the keys that are not cached."""
        values = {key: self.entries[hash(key)] for key in keys if hash(key) in self.entries}
        if missing_keys := set(keys) - values.keys():
            values |= compute_values(missing_keys)
        self.set_values(values)
        return [values[key] for key in keys]

    def set_values(self, values: Mapping[Key, Value]) -> None:
        """Store `values` as the most recently used entries, and evict the entries beyond `max_size`."""
        for key, value in values.items():
            self.entries.pop(hash(key), None)  # Reinserting an entry makes it the most recently used.
            self.entries[hash(key)] = value
        for key_hash in list(islice(self.entries, max(0, len(self.entries) - self.max_size))):
            del self.entries[key_hash]
