"""Measuring a text VAE. docs/reference/metrics.md defines every metric."""
