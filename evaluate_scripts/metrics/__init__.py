"""Metric functions. None of them imports torch."""
