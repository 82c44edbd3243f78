"""`LatentSpace`, with the searches behind its methods."""

from .facade import MAX_SAMPLES, MAX_STEPS, PATH_METHODS, LatentSpace, Sentences

__all__ = ["MAX_SAMPLES", "MAX_STEPS", "PATH_METHODS", "LatentSpace", "Sentences"]
