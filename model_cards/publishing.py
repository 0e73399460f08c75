"""Save a model with the files that the Hub needs, and upload it."""

import json
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi
from transformers.utils import cached_file

from ..errors import InputError
from ..models.modeling_utils import HubModel
from ..models.tokenization_utils import DialogueTokenizer
from ..runtime.adapters import save_adapter
from ..runtime.bundled import resolve_model_path
from ..runtime.loading import load_adapter_record, load_adapter_weights
from ..utils.atomic_io import format_json
from .writer import CardText, Provenance, build_model_card

logger = logging.getLogger(__name__)

PROVENANCE_FILE = "provenance.json"
REQUIREMENTS = "torch>=2.11\ntransformers>=5.27,<6\n"


def save_hub_model(
    model: HubModel, tokenizer: DialogueTokenizer, family_text: CardText, provenance: Provenance, directory: Path
) -> None:
    """Save a complete model to `directory`, with its tokenizer, endpoint handler, requirements and model card."""
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    shutil.copyfile(Path(__file__).with_name("handler.py"), directory / "handler.py")
    (directory / "requirements.txt").write_text(REQUIREMENTS + ("lmedr\n" if model.is_subclass() else ""), "utf-8")
    save_card(model, tokenizer, family_text, provenance, directory)


def save_hub_adapter(
    model: HubModel,
    tokenizer: DialogueTokenizer,
    family_text: CardText,
    provenance: Provenance,
    checkpoint: str,
    directory: Path,
) -> None:
    """Save the adapter of `checkpoint` to `directory` in fp16. `model` is that adapter, merged with its base model."""
    record = load_adapter_record(checkpoint)
    assert record is not None
    state_dict = {key: tensor.half() for key, tensor in load_adapter_weights(checkpoint).items()}
    save_adapter(model, record, state_dict, directory)
    save_card(model, tokenizer, family_text, provenance, directory, is_adapter=True)


def save_card(
    model: HubModel,
    tokenizer: DialogueTokenizer,
    family_text: CardText,
    provenance: Provenance,
    directory: Path,
    is_adapter: bool = False,
) -> None:
    """Save the model card to `directory`. For an adapter, also save `provenance` for the card of a later export."""
    build_model_card(model, tokenizer, family_text, provenance, is_adapter).save(directory / "README.md")
    if is_adapter:
        (directory / PROVENANCE_FILE).write_text(format_json(asdict(provenance)), "utf-8")


def load_provenance(adapter_name: str) -> Provenance | None:
    """Load the provenance that `save_card` saved with an adapter, or return `None` if there is none."""
    try:
        return Provenance(
            **json.loads(Path(cached_file(resolve_model_path(adapter_name), PROVENANCE_FILE)).read_text("utf-8"))
        )
    except OSError:
        return None


@contextmanager
def _open_hub_api(repo_id: str, token: str | None) -> Iterator[HfApi]:
    """Yield a Hub client, and re-raise any failure in the block as an `InputError` that names `repo_id`."""
    try:
        yield HfApi(token=token)
    except InputError:
        raise
    except Exception as error:  # The Hub client and its HTTP library share no narrower base class.
        raise InputError(
            f"cannot publish to {repo_id} ({' '.join(str(error).split())[:200]}); check --hub_model_id and "
            "`hf auth login`, then rerun the command"
        ) from None


def create_repository(name: str, token: str | None, private: bool, revision: str | None) -> str:
    """Create a repository, verify that `token` can write to it, and return its full ID.

    The branch `revision` is created if it is missing.

    Raises:
        InputError: If `private` is true and the repository exists and is public. Its visibility is never changed.
    """
    with _open_hub_api(name, token) as api:
        repo_id = api.create_repo(name, private=private, exist_ok=True).repo_id
        api.auth_check(repo_id, write=True)  # `create_repo` ignores a permission error if the repository exists.
        if private and not api.model_info(repo_id).private:
            raise InputError(
                f"{repo_id} exists and is public, and a model can reproduce its training text; make it private, "
                "choose another --hub_model_id, or publish with --hub_private_repo false"
            )
        if revision and revision != "main" and not revision.startswith("refs/"):
            api.create_branch(repo_id, branch=revision, exist_ok=True)
        return repo_id


def upload_files(
    directory: Path, file_names: Sequence[str], repo_id: str, token: str | None, revision: str | None
) -> None:
    """Upload exactly the files `file_names` of `directory`, in one commit."""
    with _open_hub_api(repo_id, token) as api:
        operations = [CommitOperationAdd(file_name, directory / file_name) for file_name in file_names]
        api.create_commit(repo_id, operations, commit_message="Upload model", revision=revision)
    logger.info("uploaded %d files to %s", len(file_names), repo_id)
