"""Resolve corpus names, such as `convai2:train_self_original`. A corpus is downloaded on first use and cached."""

import re
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from huggingface_hub import cached_assets_path, hf_hub_download

from ..errors import InputError
from ..utils.atomic_io import write_atomically
from .files import Row

SAMPLE_DIRECTORY = Path(__file__).parent / "sample"
AVSD_URL = "https://github.com/hudaAlamri/DSTC7-Audio-Visual-Scene-Aware-Dialog-AVSD-Challenge"
HUB_DATASETS = {"dnli": "pietrolesci/dialogue_nli"}
DAILYDIALOG_REPOSITORY = "roskoN/dailydialog"  # Hosts the official archives. Its loading script no longer runs.


@dataclass(frozen=True)
class Archive:
    urls: tuple[str, ...]  # Mirrors, tried in order.
    sha256: str
    member_template: str  # `{}` is replaced by the part name.
    part_pattern: str  # A regular expression that matches the valid part names.


ARCHIVES = {
    "convai2": Archive(
        (
            "https://dl.fbaipublicfiles.com/parlai/convai2/convai2_fix_723.tgz",
            "http://parl.ai/downloads/convai2/convai2_fix_723.tgz",
        ),
        "d0ae89defe2fd0b0a4221eaa642a457d7d40cef475f54798119c7f3b8dd9361d",
        "{}.txt",
        "(train|valid)_(self|both|other|none)_(original|revised)(_no_cands)?",
    ),
    "mnli": Archive(
        ("https://cims.nyu.edu/~sbowman/multinli/multinli_1.0.zip",),
        "049f507b9e36b1fcb756cfd5aeb3b7a0cfcb84bf023793652987f7e7e0957822",
        "multinli_1.0_{}.jsonl",
        "train|dev_matched|dev_mismatched",
    ),
}

CREDITS = {
    "convai2": "ConvAI2 PersonaChat (Zhang et al. 2018; Dinan et al. 2019), CC BY 4.0",
    "dnli": "Dialogue NLI (Welleck et al. 2019), no licence stated",
    "mnli": "MultiNLI (Williams et al. 2018), OANC licence, CC BY and CC BY-SA 3.0",
    "avsd": "DSTC7-AVSD (Alamri et al. 2019), public, citation asked",
    "dailydialog": "DailyDialog (Li et al. 2017), CC BY-NC-SA 4.0",
    "sample": "lmedr's bundled sample, model-written, Apache-2.0",
}


def get_cache_directory(name: str) -> Path:
    """Return the subdirectory `name` of lmedr's assets in the Hugging Face cache, which is under `HF_HOME`."""
    return cached_assets_path("lmedr", name)


def resolve_source(source: str | Path, flag: str, split: str) -> Path | Iterator[Row]:
    """Resolve `source` to a file path, or to the rows of a Hub dataset.

    Error messages name `flag` as the flag that accepts a local file. `split` is the default split of a Hub dataset.
    """
    corpus, colon, part = str(source).partition(":")
    if not colon or Path(source).exists():
        return Path(source)
    if corpus == "hub":
        name, _, explicit_split = part.partition(":")
        return read_hub_rows(name, explicit_split or split, flag)
    if corpus in HUB_DATASETS:
        return read_hub_rows(HUB_DATASETS[corpus], part, flag)
    if corpus in ARCHIVES:
        return fetch_archive_member(corpus, part, flag)
    if corpus == "dailydialog":
        return fetch_dailydialog(part, flag)
    if corpus == "avsd":
        raise InputError(
            f"{source} cannot be fetched: get {part}_set4DSTC7-AVSD.json from {AVSD_URL} and pass it to {flag}"
        )
    if corpus == "sample":
        if part not in (parts := sorted(file.stem for file in SAMPLE_DIRECTORY.glob("*.jsonl"))):
            raise InputError(f"{source}: no such part; the sample has {', '.join(parts)}")
        return SAMPLE_DIRECTORY / f"{part}.jsonl"
    return Path(source)


def read_hub_rows(name: str, split: str, flag: str) -> Iterator[Row]:
    """Yield the rows of the Hub dataset `name`, given as `ORG/NAME[#CONFIG][@REVISION]`, with class labels as names."""
    from datasets import ClassLabel, load_dataset

    repository_and_config, _, revision = name.partition("@")
    repository, _, config = repository_and_config.partition("#")
    try:
        dataset = load_dataset(repository, config or None, split=split, revision=revision or None)
    except Exception as error:  # The Hub client, its HTTP library and Arrow share no narrower exception class.
        raise InputError(
            f"cannot load split {split!r} of the Hub dataset {name} ({str(error).splitlines()[0]}); "
            "select another with hub:NAME#CONFIG:SPLIT, or save it from "
            f"https://huggingface.co/datasets/{repository} as JSON Lines "
            f"and pass it to {flag}"
        ) from None
    class_labels = {key: feature for key, feature in dataset.features.items() if isinstance(feature, ClassLabel)}
    for row_number, row in enumerate(dataset, 1):
        label_names = {
            key: feature.int2str(row[key]) for key, feature in class_labels.items() if row[key] not in (None, -1)
        }
        yield f"{name} ({split}), row {row_number}", row | label_names


def fetch_dailydialog(part: str, flag: str) -> Path:
    if part not in ("train", "validation", "test"):
        raise InputError(f"dailydialog:{part}: no such part; dailydialog has train, validation and test")
    try:
        return Path(hf_hub_download(DAILYDIALOG_REPOSITORY, f"{part}.zip", repo_type="dataset"))
    except Exception as error:  # As in `read_hub_rows`.
        raise InputError(
            f"cannot fetch dailydialog:{part} ({str(error).splitlines()[0]}); get {part}.zip from "
            f"https://huggingface.co/datasets/{DAILYDIALOG_REPOSITORY} and pass it to {flag}"
        ) from None


def fetch_archive_member(corpus: str, part: str, flag: str) -> Path:
    """Return the cached file for `part` of `corpus`. A file enters the cache only when it is complete and verified."""
    archive = ARCHIVES[corpus]
    if not re.fullmatch(archive.part_pattern, part):
        raise InputError(f"{corpus}:{part}: no such part; {corpus} has {archive.part_pattern}")
    directory = get_cache_directory(corpus)
    path = directory / archive.member_template.format(part)
    try:
        with FileLock(directory / "lock"):
            if not path.exists():
                _extract_member(_download_archive(archive, directory), path)
    except (OSError, ValueError, LookupError) as error:
        raise InputError(
            f"cannot fetch {corpus}:{part} ({error}); get {path.name} from {archive.urls[0]} and pass it to {flag}"
        ) from None
    return path


def _download_archive(archive: Archive, directory: Path) -> Path:
    """Download `archive` to `directory` from the first URL whose content matches the checksum."""
    import pooch

    file_name = archive.urls[0].rpartition("/")[2]
    errors = []
    for url in archive.urls:
        try:
            return Path(pooch.retrieve(url, f"sha256:{archive.sha256}", file_name, directory, progressbar=True))
        except (OSError, ValueError) as error:  # A network failure raises OSError, a checksum mismatch ValueError.
            errors.append(error)
    raise errors[0]


def _extract_member(archive_path: Path, path: Path) -> None:
    """Extract only the member named `path.name` to `path`, since the archives contain many large, unused files."""
    with zipfile.ZipFile(archive_path) if archive_path.suffix == ".zip" else tarfile.open(archive_path) as archive:
        member_names = archive.namelist() if isinstance(archive, zipfile.ZipFile) else archive.getnames()
        name = {Path(name).name: name for name in member_names}[path.name]
        member = archive.open(name) if isinstance(archive, zipfile.ZipFile) else archive.extractfile(name)
        assert member is not None
        with write_atomically(path.parent) as staging_directory, (staging_directory / path.name).open("wb") as file:
            shutil.copyfileobj(member, file)
