"""The run directory, checkpointing and exact resumption."""
