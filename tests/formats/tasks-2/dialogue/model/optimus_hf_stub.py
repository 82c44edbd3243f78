"""Lets the Auto classes find the optimus-hf package, which must be installed."""
