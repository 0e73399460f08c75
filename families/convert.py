"""`lmedr convert`: convert a checkpoint released by LMEDR's authors to this package's format."""

import pickle
from pathlib import Path

import torch

from ..corpora.sources import CREDITS
from ..errors import InputError
from ..model_cards.publishing import save_hub_model
from ..model_cards.writer import Provenance
from ..models.modeling_lmedr import LmedrForConditionalGeneration
from ..models.text_style import TextStyle
from ..models.tokenization import LmedrTokenizer
from ..runtime.loading import load_config_dict, translate_load_errors
from ..utils.atomic_io import validate_empty_directory, write_atomically
from .lmedr import LmedrFamily

KEY_PREFIX_MAPPING = {
    "memory1": "model.encoder.entailment_memory.slots",
    "memory2": "model.encoder.discourse_memory.slots",
    "latent_head_m1": "model.encoder.entailment_memory.head.layer",
    "latent_head_m2": "model.encoder.discourse_memory.head.layer",
    "classification_head": "choice_head.layer",
}
# The settings that the checkpoints do not record: text style, `max_history`, `num_beams` and data credits.
CORPUS_SETTINGS = {
    "personachat": (TextStyle(True, True, attached_persona_stop=True), 7, 2, [CREDITS["convai2"], CREDITS["dnli"]]),
    "avsd": (TextStyle(True, True, split_contractions=True), 10, 5, [CREDITS["avsd"], CREDITS["mnli"]]),
}
AVSD_SLOT_COUNTS = (20, 5)


def convert_checkpoint(source: str, destination: str, corpus: str | None = None) -> None:
    """Convert the checkpoint in the directory `source`, and save the model to `destination`.

    Args:
        corpus: The checkpoint's training corpus, `personachat` or `avsd`. By default the memory sizes determine it.
    """
    output_directory = Path(destination)
    validate_empty_directory(output_directory)
    original_state = load_original_checkpoint(Path(source) / "pytorch_model.bin")
    slot_counts = len(original_state["memory1"]), len(original_state["memory2"])
    corpus = corpus or ("avsd" if slot_counts == AVSD_SLOT_COUNTS else "personachat")
    style, max_history, num_beams, data_credits = CORPUS_SETTINGS[corpus]
    use_choice_head = corpus != "avsd"  # AVSD has no choice loss, so the head in its checkpoint is untrained.
    state_dict = {}
    for key, tensor in original_state.items():
        prefix, separator, suffix = key.partition(".")
        if use_choice_head or prefix != "classification_head":
            state_dict[KEY_PREFIX_MAPPING.get(prefix, prefix) + separator + suffix] = tensor

    bart_config = load_config_dict(source)
    with translate_load_errors(source):
        tokenizer = LmedrTokenizer.from_bart(source, style, max_history)
        if len(tokenizer) != len(original_state["model.shared.weight"]):
            raise ValueError("its tokenizer files are missing or do not match its embedding size")
    config = LmedrForConditionalGeneration.convert_bart_config(
        bart_config,
        tokenizer,
        vocab_size=len(tokenizer),
        entailment_slots=slot_counts[0],
        discourse_slots=slot_counts[1],
        use_choice_head=use_choice_head,
        head_type="mlp",
        reply_starts_with_bos=False,
        memory_init_std=1.0,
    )
    model = LmedrForConditionalGeneration(config).eval()
    try:
        model.load_state_dict(state_dict)
    except RuntimeError as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"{source}: checkpoint does not match LMEDR ({reason})") from None
    for key, tensor in model.state_dict().items():
        if not tensor.equal(state_dict[key].float()):
            raise InputError(f"{source}: {key} differs from the embedding that it is tied to; download the file again")
    model.generation_config = model.build_generation_config(num_beams)
    model.generation_config.early_stopping = bart_config.get("early_stopping", False)

    origin = "These are the weights released by Chen et al. (2023), converted with `lmedr convert`. Their terms apply."
    provenance = Provenance(output_directory.resolve().name, None, origin, data_credits)
    with write_atomically(output_directory) as staging_directory:
        save_hub_model(model, tokenizer, LmedrFamily().get_card_text(config), provenance, staging_directory)


def load_original_checkpoint(path: Path) -> dict[str, torch.Tensor]:
    """Load the authors' state dict from `path`, without running any code in the pickle."""
    try:
        state_dict = torch.load(path, map_location="cpu", weights_only=True)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path}: no such file; pass the directory of the authors' checkpoint") from None
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError):
        raise InputError(f"{path}: is corrupt, or contains code, which was not run; download it again") from None
    if not isinstance(state_dict, dict) or not state_dict.keys() >= {"memory1", "memory2", "model.shared.weight"}:
        raise InputError(f"{path}: has no memory1 and memory2, so it is not a checkpoint of LMEDR's authors")
    return state_dict
