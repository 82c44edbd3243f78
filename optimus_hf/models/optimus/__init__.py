"""Optimus (Li et al., EMNLP 2020) on stock transformers backbones."""
