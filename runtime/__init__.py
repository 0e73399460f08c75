"""Model loading, device and precision selection, and batched inference."""
