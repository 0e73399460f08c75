"""Evaluation protocols, metrics and reports. The modules that only score text do not import torch."""
