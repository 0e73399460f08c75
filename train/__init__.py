"""Two-stage training (Algorithm 1): arguments, batch schedule, trainer and run directory."""
