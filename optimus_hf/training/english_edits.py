"""Rough rules for common edits of English. They make drafts for the editor to train on, and nothing else reads them.

A rule may be wrong: the editor learns to write the real sentence from the draft, and never the draft itself.
"""

import re
from collections.abc import Set

# What one edit changes, and how often it is drawn.
CONTRASTS = {
    ("present", "past"): 4,
    ("present", "future"): 2,
    ("past", "future"): 1,
    ("affirmative", "negative"): 2,
    ("masculine", "feminine"): 1,
}


def _pairs(text: str) -> dict[str, str]:
    return dict(pair.split(":") for pair in text.split())


_PAST = _pairs(
    """be:was have:had do:did go:went say:said get:got make:made know:knew think:thought take:took see:saw come:came
    find:found give:gave tell:told feel:felt become:became leave:left mean:meant keep:kept begin:began hear:heard
    run:ran hold:held bring:brought write:wrote sit:sat stand:stood lose:lost pay:paid meet:met lead:led speak:spoke
    understand:understood spend:spent grow:grew win:won teach:taught buy:bought send:sent build:built fall:fell
    sell:sold break:broke eat:ate catch:caught draw:drew choose:chose drive:drove wear:wore fight:fought throw:threw
    rise:rose seek:sought fly:flew sleep:slept sing:sang drink:drank ride:rode swim:swam forget:forgot steal:stole
    shoot:shot hide:hid shake:shook wake:woke feed:fed lend:lent strike:struck hang:hung blow:blew ring:rang"""
)
_BASE_OF_PAST = {past: base for base, past in _PAST.items()} | {"were": "be"}
_BASE_OF_PRESENT = _pairs("is:be are:be am:be has:have does:do")
_FEMININE = _pairs(
    """he:she him:her his:her himself:herself man:woman men:women boy:girl boys:girls father:mother son:daughter
    brother:sister husband:wife king:queen uncle:aunt"""
)
_MASCULINE = {feminine: masculine for masculine, feminine in _FEMININE.items()}
_PLURAL_SUBJECTS = {"i", "you", "we", "they", "people", "children", "men", "women"}
_DETERMINERS = {"a", "an", "the", "my", "your", "his", "her", "its", "our", "their", "each", "every", "some", "any"}
_PRONOUNS = {"i", "you", "we", "they", "he", "she", "it", "who", "that", "which"}
_BE = {"is", "are", "am", "was", "were"}
_AUXILIARIES = {*_BE, "will", "would", "can", "could", "should", "must", "may"}
_DO = {"do", "does", "did"}
_NO_FINITE_VERB_AFTER = {
    *_DETERMINERS,
    *_AUXILIARIES,
    *_DO,
    *("be", "been", "being", "has", "have", "had", "get", "got", "not", "to", "of", "in", "for", "with", "by", "on"),
}
_ADVERBS = {
    "also",
    "never",
    "always",
    "often",
    "just",
    "still",
    "then",
    "now",
    "already",
    "later",
    "first",
    "once",
    "ever",
    "well",
}
_WORD = re.compile(r"([A-Za-z]+(?:'[a-z]+)?)")


class EnglishEdits:
    """`words` are those that the decoder has one token for. They tell a verb from a word that ends like one."""

    def __init__(self, words: Set[str]) -> None:
        self.words = words

    def change(self, text: str, source: str, target: str) -> str:
        """`text` with what is `source` in it made `target`. The two are the sides of one of `CONTRASTS`."""
        parts = _WORD.split(text)
        words = parts[1::2]
        lowered = [word if place else word.lower() for place, word in enumerate(words)]
        if target in ("feminine", "masculine"):
            changed = [(_FEMININE if target == "feminine" else _MASCULINE).get(word, word) for word in lowered]
        elif target in ("negative", "affirmative"):
            changed = self._negated(lowered) if target == "negative" else self._affirmed(lowered)
        else:
            changed = self._in_tense(lowered, source, target)
        if changed == lowered:
            return text
        changed[0] = changed[0][:1].upper() + changed[0][1:] if words[0][0].isupper() else changed[0]
        parts[1::2] = changed
        return " ".join("".join(parts).split())

    def _in_tense(self, words: list[str], source: str, target: str) -> list[str]:
        changed = list(words)
        for place in range(1, len(words)):
            if (verb := self._finite(words, place)) and verb[1] == source:
                if source == "future":
                    changed[place - 1] = ""
                changed[place] = self._inflect(verb[0], target, _subject(words, place - (source == "future")))
        return changed

    def _negated(self, words: list[str]) -> list[str]:
        if any(word == "not" or word.endswith("n't") for word in words):
            return words
        for place in range(1, len(words)):
            if words[place] in _AUXILIARIES:
                return [*words[:place], f"{words[place]} not", *words[place + 1 :]]
            if verb := self._finite(words, place):
                do = self._inflect("do", verb[1], _subject(words, place))
                return [*words[:place], f"{do} not {verb[0]}", *words[place + 1 :]]
        return words

    def _affirmed(self, words: list[str]) -> list[str]:
        for place in range(1, len(words) - 1):
            short = words[place].endswith("n't")
            if not short and words[place + 1] != "not":
                continue
            helper = {"can't": "can", "won't": "will"}.get(words[place], words[place].removesuffix("n't"))
            changed, verb = list(words), place + 2 - short
            changed[place:verb] = [helper, ""][: verb - place]
            if helper in _DO and verb < len(words) and self._is_verb(words[verb]):
                tense = "past" if helper == "did" else "present"
                changed[place], changed[verb] = "", self._inflect(words[verb], tense, _subject(words, place))
            return changed
        return words

    def _finite(self, words: list[str], place: int) -> tuple[str, str] | None:
        """The base form and the tense, if a finite verb seems to stand here."""
        word, before = words[place], _subject(words, place)
        if words[place - 1] == "will" and self._is_verb(word):
            return word, "future"
        asked = place > 1 and before.lower() in _PRONOUNS and words[place - 2] in {*_AUXILIARIES, *_DO, "have"}
        governed = asked or before in _NO_FINITE_VERB_AFTER or before.endswith(("n't", "'ve", "'s", "'m", "'re"))
        if (governed and word not in _BE) or not word.islower():
            return None
        if word in _BASE_OF_PRESENT:
            return _BASE_OF_PRESENT[word], "present"
        if word in _BASE_OF_PAST:
            return _BASE_OF_PAST[word], "past"
        if before in _PLURAL_SUBJECTS and self._is_verb(word):
            return word, "present"
        has_subject = before in _PRONOUNS or before[0].isupper() or place == 1 or words[place - 2] in _DETERMINERS
        for stem in filter(self._is_verb, (word[:-3], word[:-2], word[:-1], word[:-3] + "y")):
            if word == self._regular_past(stem) and stem not in _PAST and words[place + 1 : place + 2] != ["by"]:
                return stem, "past"
            if word == _third_person(stem) and has_subject:
                return stem, "present"
        return None

    def _is_verb(self, base: str) -> bool:
        return base in _PAST or (len(base) > 2 and base in self.words and self._regular_past(base) is not None)

    def _regular_past(self, base: str) -> str | None:
        stems = [base[:-1]] if base[-1] == "e" else [base + base[-1], re.sub(r"(?<![aeiou])y$", "i", base)]
        known = (stem for stem in stems if f"{stem}ed" in self.words)
        return next((f"{stem}ed" for stem in known if {f"{stem}ing", f"{base}ing"} & self.words), None)

    def _inflect(self, base: str, tense: str, subject: str) -> str:
        plural = subject in _PLURAL_SUBJECTS or bool(re.fullmatch(r"[a-z]{2,}[^siu]s", subject))
        if tense == "future":
            return f"will {base}"
        if base == "be":
            singular, others = ("was", "were") if tense == "past" else ("am" if subject == "i" else "is", "are")
            return others if plural and subject != "i" else singular
        if tense == "past":
            return _PAST.get(base) or self._regular_past(base) or base
        return base if plural else _third_person(base)


def _subject(words: list[str], place: int) -> str:
    """The word before this one, adverbs aside."""
    earlier = [word for word in words[:place] if word not in _ADVERBS and not word.endswith("ly")] or words
    return "i" if earlier[-1] == "I" else earlier[-1]


def _third_person(base: str) -> str:
    if base == "have":
        return "has"
    return re.sub(r"(?<![aeiou])y$", "ie", base) + ("es" if base.endswith(("s", "sh", "ch", "x", "o")) else "s")
