"""The built-in corpus: every sentence of a small grammar, with the factors that made it."""

from dataclasses import dataclass
from functools import cache
from itertools import product

NUMBERS = ("singular", "plural")
TENSES = ("past", "present", "future")
SUBJECTS = {
    "baker": "bakers",
    "child": "children",
    "doctor": "doctors",
    "dog": "dogs",
    "farmer": "farmers",
    "girl": "girls",
    "pilot": "pilots",
    "sailor": "sailors",
    "student": "students",
    "woman": "women",
}
# base form: (third person, past)
ACTIONS = {
    "dance": ("dances", "danced"),
    "eat": ("eats", "ate"),
    "play": ("plays", "played"),
    "rest": ("rests", "rested"),
    "sing": ("sings", "sang"),
    "sleep": ("sleeps", "slept"),
    "wait": ("waits", "waited"),
    "walk": ("walks", "walked"),
}
PLACES = (
    "at the market",
    "behind the barn",
    "by the river",
    "in the garden",
    "in the kitchen",
    "near the station",
    "on the beach",
    "under the bridge",
)


@dataclass(frozen=True)
class Factors:
    subject: str
    number: str
    action: str
    tense: str
    place: str

    @property
    def text(self) -> str:
        third_person, past = ACTIONS[self.action]
        singular = self.number == "singular"
        verb = {"past": past, "present": third_person if singular else self.action, "future": f"will {self.action}"}
        subject = f"A {self.subject}" if singular else f"Two {SUBJECTS[self.subject]}"
        return f"{subject} {verb[self.tense]} {self.place}."


@cache
def all_factors() -> tuple[Factors, ...]:
    return tuple(Factors(*values) for values in product(SUBJECTS, NUMBERS, ACTIONS, TENSES, PLACES))
