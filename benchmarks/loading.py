"""Measure the time and peak memory to read and tokenize a ConvAI2 file: uncached, cached, and at 10x its size.

Usage: python benchmarks/loading.py TRAIN_FILE
"""

import argparse
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def measure_loading(path: str, cache_directory: str) -> None:
    from lmedr.corpora.encoded import EncodedTurns
    from lmedr.models.tokenization import LmedrTokenizer
    from lmedr.train.data import CorpusCache, read_run_data
    from lmedr.train.parsing import parse_train_arguments

    start_time = time.perf_counter()
    data = read_run_data(parse_train_arguments(["--train_file", path, "--output_dir", cache_directory]), CorpusCache())
    EncodedTurns(data.turns, LmedrTokenizer.from_bart("facebook/bart-base", data.style)).log_truncations(path)
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{len(data.turns)} turns, {time.perf_counter() - start_time:.1f} s, {peak_bytes / 1e9:.2f} GB including torch"
    )


def main(path: str) -> None:
    from lmedr.corpora.files import read_lines

    with tempfile.TemporaryDirectory() as directory:
        enlarged_path = Path(directory) / "tenfold.txt"
        with enlarged_path.open("w", encoding="utf-8") as file:
            for copy_index in range(10):  # A suffix per copy keeps its utterances from being deduplicated.
                file.writelines(re.sub(r"(?<=[^\t])([\t|\n])", rf" {copy_index}\1", line) for line in read_lines(path))
        for label, source in (("uncached", path), ("cached", path), ("10x size", str(enlarged_path))):
            print(f"{label}: ", end="", flush=True)
            subprocess.run(
                [sys.executable, __file__, source, directory],
                env=os.environ | {"HF_ASSETS_CACHE": directory},
                check=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train_file")
    parser.add_argument("cache_directory", nargs="?", help="take one measurement in this process, with this cache")
    args = parser.parse_args()
    if args.cache_directory:
        measure_loading(args.train_file, args.cache_directory)
    else:
        main(args.train_file)
