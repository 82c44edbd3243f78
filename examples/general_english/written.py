"""Reads the model-written files in `written/`."""

import random
import re
from pathlib import Path

from corpora import read_lines

FOLDER = Path(__file__).with_name("written")
_SLOT = re.compile(r"\{([^{}]*)\}")


def templates(kind: str) -> list[str]:
    return [line for path in sorted(FOLDER.glob(f"{kind}_*.txt")) for line in read_lines(path)]


def filled(template: str, choices: list[str]) -> str:
    remaining = iter(choices)
    text = " ".join(_SLOT.sub(lambda _: next(remaining), template).split())
    return re.sub(r" (?=[.,!?])", "", text)


def rewording(template: str, chance: random.Random) -> tuple[str, str]:
    """Two wordings that differ in every slot."""
    pairs = [chance.sample(slot.split("|") * (1 + ("|" not in slot)), 2) for slot in _SLOT.findall(template)]
    return filled(template, [pair[0] for pair in pairs]), filled(template, [pair[1] for pair in pairs])


def opposites(template: str, chance: random.Random) -> tuple[str, ...]:
    """A review, then the same wholly positive and wholly negative. A few reviews are mixed."""
    slots = [[side.split("/") for side in slot.split("|")] for slot in _SLOT.findall(template)]
    mixed, side = chance.random() < 0.15, chance.randrange(2)
    source, positive, negative = [], [], []
    for slot in slots:
        own = chance.randrange(2) if mixed else side
        word = chance.choice(slot[own])
        opposite = chance.choice([slot[1 - own][0], *slot[1 - own]])
        source.append(word)
        positive.append(opposite if own else word)
        negative.append(word if own else opposite)
    return filled(template, source), filled(template, positive), filled(template, negative)


def opinion_phrases() -> list[str]:
    """All that stands in a slot of a review, with a capital and without."""
    slots = (slot for template in templates("sentiment") for slot in _SLOT.findall(template))
    phrases = {phrase.strip().lower() for slot in slots for phrase in re.split(r"[|/]", slot)} - {""}
    return sorted(phrases | set(map(str.capitalize, phrases)))


def synonyms() -> dict[tuple[str, str], list[str]]:
    """By part of speech and headword."""
    entries = (re.fullmatch(r"(\w+) (.+?): (.+)", line) for line in read_lines(FOLDER / "synonyms.txt"))
    return {(entry[1], entry[2]): entry[3].split("|") for entry in entries if entry}


def phrasebook() -> dict[str, dict[str, float]]:
    """For each phrase its replacements, each with the estimated share of the phrase's uses in which it is right."""
    entries = (line.split(": ") for line in read_lines(FOLDER / "phrasebook.txt"))
    return {phrase: {each[:-2]: int(each[-1]) / 10 for each in others.split("|")} for phrase, others in entries}
