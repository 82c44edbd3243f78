"""The figures of the recurrent models, and of the cures for collapse."""
