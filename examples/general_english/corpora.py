"""The prose that general-english may train on."""

import gzip
from pathlib import Path

# Those with a licence of their own that CC BY-SA 4.0 can carry, less the five that are set aside for measuring.
SOURCES = (
    *("casino", "common_voice_extra", "factbook", "freshwiki", "gap", "geneval_context", "gsm8k", "gum", "litbank"),
    *("medquad", "opensource_guide", "openstax", "persona_chat", "polyai_requests", "recipes", "sgd", "snips", "sotu"),
    *("squad_questions", "taskmaster4", "tldr"),
)


def read_lines(path: Path) -> list[str]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        return [line.strip() for line in file if line.strip()]


def prose(broad: Path, start: int, stop: int) -> list[str]:
    """These lines of every source. Each file is shuffled, so they are a fair sample."""
    return [line for name in SOURCES for line in read_lines(broad / f"{name}.txt.gz")[start:stop]]
