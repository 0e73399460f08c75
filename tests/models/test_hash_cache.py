from lmedr.models.hash_cache import HashCache


def get_lengths(cache, texts):
    """Return the length of each text through `cache`, and the sets of texts that had to be computed."""
    misses = []

    def compute_lengths(missing_texts):
        misses.append(missing_texts)
        return {text: len(text) for text in missing_texts}

    return cache.get_values(texts, compute_lengths), misses


def test_misses_are_computed_together():
    cache = HashCache(10)
    assert get_lengths(cache, ["a", "bb", "a"]) == ([1, 2, 1], [{"a", "bb"}])
    assert get_lengths(cache, ["ccc", "bb"]) == ([3, 2], [{"ccc"}])
    assert get_lengths(cache, ["a", "ccc"]) == ([1, 3], [])


def test_least_recently_used_is_evicted():
    cache = HashCache(2)
    for text in ("a", "bb", "a", "ccc"):
        get_lengths(cache, [text])
    assert get_lengths(cache, ["a", "bb", "ccc"]) == ([1, 2, 3], [{"bb"}])


def test_request_larger_than_max_size():
    cache = HashCache(2)
    assert get_lengths(cache, ["a", "bb", "ccc"])[0] == [1, 2, 3]
    assert len(cache.entries) == 2
