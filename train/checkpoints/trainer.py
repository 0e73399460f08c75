"""The base class of trainers whose runs resume exactly."""

from operator import itemgetter
from typing import Any

import torch
from torch.utils.data import DataLoader
from transformers import Seq2SeqTrainer

from ...utils.atomic_io import translate_write_errors


class ResumableTrainer(Seq2SeqTrainer):
    """A trainer whose `train_dataset` yields whole micro-batches, in an order that depends only on seed and epoch."""

    def is_interrupted(self) -> bool:
        """Return whether a signal has arrived, which aborts evaluation. `ActiveRun` replaces this method."""
        return False

    def get_train_dataloader(self) -> DataLoader:
        """Return a loader whose micro-batches accelerate distributes round-robin over the processes."""
        loader = DataLoader(
            self.train_dataset,
            collate_fn=itemgetter(0),
            num_workers=self.args.dataloader_num_workers,
            pin_memory=self.args.dataloader_pin_memory,
            generator=torch.Generator(),  # Otherwise each new iterator would advance the RNG that dropout uses.
        )
        return self.accelerator.prepare(loader)

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        with translate_write_errors(self.args.output_dir):
            super()._save_checkpoint(*args, **kwargs)
