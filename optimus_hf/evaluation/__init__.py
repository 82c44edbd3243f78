"""Measuring a text VAE. docs/evaluation.md defines every figure."""
