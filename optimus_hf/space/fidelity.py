"""Whether a variation keeps what an embedding overlooks, and changes enough to be of use."""

import re
from collections import Counter

FEWEST_CHANGES = 2  # words

_WORD = re.compile(r"\w+(?:['’.,:/]\w+)*")
# An address, a path, an identifier or a placeholder.
_CODE = re.compile(r"[{<][^{}<>]*[}>]|(?<!\S)\S*?(?:[@#$]\w|\w[./\\_=]+\w)\S*")
_NUMBER = re.compile(
    r".*\d.*|zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twice|half|dozens?|hundreds?"
    r"|thousands?|[mb]illions?|(thir|four|fif|six|seven|eigh|nine)teen|(twen|thir|for|fif|six|seven|eigh|nine)ty"
)
_NEGATION = re.compile(r"no|not|never|cannot|unable|without|nothing|nobody|none|neither|nor|\w+n['’]t")
_PERSONS = ("i me my mine myself", "we us our ours", "he him his himself", "she her hers herself")
_PERSON = {word: words for words in _PERSONS for word in words.split()}


def keeps_facts(source: str, variation: str) -> bool:
    """The same numbers, names and addresses in order, the same people, and as many negations. It knows English best."""
    return _facts(source) == _facts(variation)


def changed_words(source: str, variation: str) -> int:
    """How many words are new, or how many are gone if that is more. Case, order and punctuation do not count."""
    before, after = (Counter(_WORD.findall(text.lower())) for text in (source, variation))
    return max((before - after).total(), (after - before).total())


def _facts(text: str) -> tuple[object, ...]:
    words = _WORD.findall(text)
    stems = [re.split("['’]", word)[0] for word in words]
    lowered = [word.lower() for word in words]
    return (
        [word for word in lowered if _NUMBER.fullmatch(word)] + re.findall(r"[$€£¥%]", text),
        _CODE.findall(text),
        [stem for stem in stems[1:] if not stem.islower() and stem != "I"],
        {_PERSON.get(stem.lower()) for stem in stems} - {None},
        sum(bool(_NEGATION.fullmatch(word)) for word in lowered),
    )
