"""Build the training data of the recipe `character-base`."""
