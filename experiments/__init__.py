"""Experiments that train several systems and compare them."""
