"""The models, with their configurations and processors."""
