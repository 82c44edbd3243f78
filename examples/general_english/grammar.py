"""Rules that edit a sentence which spaCy has parsed. They make training pairs, and no model runs them.

A rule gives the new text of some tokens, by their index, or None if it cannot tell what is right.
"""

import re
from typing import Any

from lemminflect import getInflection

Changes = dict[int, str]

_FINITE = ("VBZ", "VBP", "VBD", "MD")
_SUBJECTS = ("nsubj", "nsubjpass", "csubj", "expl")
_IN_FULL = {"'m": "am", "'re": "are", "'ve": "have", "'ll": "will", "wo": "will", "ca": "can", "'d": "would"}
_PLURAL_WORDS = {"we", "they", "you", "these", "those", "both", "many", "several", "few", "some", "people", "others"}
_PLURAL_OF = {"he": "they", "she": "they", "it": "they", "i": "we", "this": "these", "that": "those", "a": "", "an": ""}


def inflected(lemma: str, tag: str) -> str:
    return next(iter(getInflection(lemma, tag)), lemma)


def cased_like(new: str, token: Any) -> str:
    return new[:1].upper() + new[1:] if token.text[0].isupper() and (token.text != "I" or not token.i) else new


def rendered(doc: Any, changes: Changes) -> str:
    words = []
    for token in doc:
        new = changes.get(token.i, token.text)
        attached = token.i and not doc[token.i - 1].whitespace_ and "'" in token.text
        words.append(" " * bool(attached and new[:1].isalpha() and new != "n't" and token.i in changes) + new)
        words.append(token.whitespace_)
    text = re.sub(r" +", " ", "".join(words)).strip()
    return text[:1].upper() + text[1:] if doc[0].text[0].isupper() else text


def _verb_of(finite: Any) -> Any:
    return finite.head if finite.dep_ in ("aux", "auxpass") else finite


def _subject(verb: Any) -> Any:
    found = next((child for child in verb.children if child.dep_ in _SUBJECTS), None)
    if found is None:
        return _subject(verb.head) if verb.dep_ == "conj" else None
    if found.dep_ == "expl":
        return next((child for child in verb.children if child.dep_ == "attr"), found)
    return verb.head if found.tag_ in ("WDT", "WP") and verb.dep_ == "relcl" else found


def _person(finite: Any) -> str:
    """ "i", "one" or "many"."""
    subject = _subject(_verb_of(finite))
    if subject is not None and subject.lower_ == "i" and subject.dep_ != "conj":
        return "i"
    if finite.tag_ == "VBZ" or finite.lower_ == "was" or subject is None:
        return "one"
    joined = any(child.lower_ == "and" for child in subject.children)
    many = subject.tag_ in ("NNS", "NNPS") or subject.lower_ in _PLURAL_WORDS or joined
    return "many" if many or finite.tag_ == "VBP" or finite.lower_ == "were" else "one"


def _conjugated(lemma: str, tense: str, person: str) -> str:
    if lemma == "be":
        forms = {"past": ("was", "was", "were"), "present": ("am", "is", "are")}
        return forms[tense][("i", "one", "many").index(person)]
    if tense == "past":
        return inflected(lemma, "VBD")
    return inflected(lemma, "VBZ") if person == "one" else lemma


def _lemma(token: Any) -> str:
    if token.lower_ == "'s":
        following = {each.lower_ for each in token.doc[token.i + 1 : token.i + 3]}
        perfect = (token.dep_ == "aux" and token.head.tag_ in ("VBN", "VBD")) or following & {"been", "got"}
        return "have" if perfect else "be"
    word = _IN_FULL.get(token.lower_, token.lemma_.lower())
    return "be" if word in ("am", "are") else word


def _negator(finite: Any) -> Any:
    following = finite.doc[finite.i + 1 : finite.i + 2]
    return following[0] if following and following[0].lower_ in ("not", "n't") else None


def _is_inverted(finite: Any) -> bool:
    subject = next((child for child in _verb_of(finite).children if child.dep_ in _SUBJECTS), None)
    return subject is not None and subject.i > finite.i and finite.doc[-1].text == "?"


def _finite_verbs(doc: Any) -> list[Any]:
    """Those outside quotation marks that have a subject."""
    quotes = [token.i for token in doc if token.text == '"']
    return [
        token
        for token in doc
        if token.tag_ in _FINITE
        and not sum(place < token.i for place in quotes) % 2
        and _subject(_verb_of(token)) is not None
        and not any(child.tag_ in _FINITE and child.dep_ in ("aux", "auxpass") for child in token.children)
    ]


def in_tense(doc: Any, tense: str) -> Changes | None:
    verbs, changes = _finite_verbs(doc), {}
    root = doc[:].root
    if not any(_verb_of(verb) == root for verb in verbs):
        return {} if root.tag_ == "VB" and not verbs else None  # a command has no tense
    for finite in verbs:
        clause = _verb_of(finite)
        while clause.dep_ == "conj":
            clause = clause.head
        main = clause == root or (clause.dep_ == "ccomp" and clause.i < root.i)
        if tense == "future" and not main:
            found = _one_in_tense(finite, "present") if clause.dep_ == "advcl" and finite.tag_ == "VBD" else {}
        else:
            found = _one_in_tense(finite, tense)
        changes |= found
    return changes


def _one_in_tense(finite: Any, tense: str) -> Changes:
    verb, lemma, person, negator = _verb_of(finite), _lemma(finite), _person(finite), _negator(finite)
    short = negator is not None and negator.lower_ == "n't"
    if finite.tag_ == "MD" and lemma != "will":
        new = {("can", "past"): "could", ("could", "present"): "ca" if short else "can"}.get((lemma, tense))
        return {finite.i: cased_like(new, finite)} if new else {}
    if tense == (
        "future" if lemma == "will" and finite.tag_ == "MD" else "past" if finite.tag_ == "VBD" else "present"
    ):
        return {}
    if tense == "future":
        will = cased_like("wo" if short else "will", finite)
        if lemma == "do" and verb != finite:
            return {finite.i: will}
        if _is_inverted(finite):
            last = next(child for child in verb.children if child.dep_ in _SUBJECTS).right_edge
            return {finite.i: will, last.i: f"{last.text} {lemma}"}
        if negator is not None:
            return {finite.i: will, negator.i: f"{negator.text} {lemma}"}
        before = finite.doc[finite.i - 1]
        if finite.i and before.dep_ in ("advmod", "neg") and before.head == finite and before.tag_ == "RB":
            return {before.i: f"will {before.text}", finite.i: lemma}
        return {finite.i: f"will {lemma}"}
    if finite.tag_ != "MD":
        new = _conjugated(lemma, tense, person)
        return {finite.i: cased_like(new, finite)} | ({negator.i: "not"} if short and new == "am" else {})
    following = next((each for each in (*verb.lefts, verb) if each.i > finite.i and each.tag_ == "VB"), None)
    if following is None:
        return {}
    helps = following.lower_ == "be" or following != verb
    if helps and (negator is not None or _is_inverted(finite)):
        return {finite.i: cased_like(_conjugated(following.lower_, tense, person), finite), following.i: ""}
    if negator is not None or _is_inverted(finite):
        return {finite.i: cased_like(_conjugated("do", tense, person), finite)}
    joined = [each for each in verb.conjuncts if each.tag_ == "VB" and not any(each.lefts) and verb == following]
    return {finite.i: ""} | {each.i: _conjugated(each.lower_, tense, person) for each in (following, *joined)}


def _main_finite(doc: Any) -> Any:
    return next((finite for finite in _finite_verbs(doc) if _verb_of(finite) == doc[:].root), None)


def _is_auxiliary(finite: Any) -> bool:
    return finite != _verb_of(finite) or finite.tag_ == "MD" or _lemma(finite) == "be"


def _do(finite: Any) -> str:
    return {"VBD": "did", "VBZ": "does", "VBP": "do"}[finite.tag_]


def negated(doc: Any) -> Changes | None:
    finite, root = _main_finite(doc), doc[:].root
    if any(child.dep_ == "neg" for child in root.children):
        return {}
    if doc[-1].text == "?" or any(token.lower_ in ("no", "nothing", "nobody", "none") for token in doc):
        return None
    if finite is None:
        return {0: f"Do not {root.lower_}"} if root.tag_ == "VB" and root.i == 0 else None
    if _is_auxiliary(finite):
        return {finite.i: "cannot" if finite.text == "can" else f"{finite.text} not"}
    return {finite.i: f"{_do(finite)} not {_lemma(finite)}"}


def affirmed(doc: Any) -> Changes | None:
    finite, root = _main_finite(doc), doc[:].root
    negators = [child for child in root.children if child.dep_ == "neg"]
    if not negators:
        return None if any(token.lower_ in ("no", "not", "n't", "never") for token in doc) else {}
    if finite is None or doc[-1].text == "?":
        return None
    changes = {negators[0].i: " " * (negators[0].lower_ == "not")}
    if _lemma(finite) == "do" and finite != root:
        tense = "past" if finite.tag_ == "VBD" else "present"
        return changes | {finite.i: "", root.i: _conjugated(root.lower_, tense, _person(finite))}
    return changes | ({finite.i: _IN_FULL[finite.lower_]} if finite.lower_ in ("wo", "ca") else {})


def asked(doc: Any) -> Changes | None:
    finite, root = _main_finite(doc), doc[:].root
    if doc[-1].text == "?":
        return {}
    subject = next((child for child in root.children if child.dep_ in _SUBJECTS), None)
    if finite is None or subject is None or doc[-1].text not in ".!" or subject.i > finite.i:
        return None
    first = subject.left_edge
    if (first.i and doc[first.i - 1].text != ",") or any(each.tag_ in _FINITE for each in root.conjuncts):
        return None
    changes = {len(doc) - 1: "?"}
    if _is_auxiliary(finite):
        word = {"be": "is", "have": "has"}[_lemma(finite)] if finite.lower_ == "'s" else finite.lower_
        front, changes[finite.i] = _IN_FULL.get(word, word), ""
        if (negator := _negator(finite)) is not None and negator.lower_ == "n't":
            front, changes[negator.i] = f"{finite.lower_}n't", ""
    else:
        front, changes[finite.i] = _do(finite), _lemma(finite)
    keeps_capital = first.i or first.pos_ == "PROPN" or first.text == "I" or first.text[1:2].isupper()
    return changes | {first.i: f"{front} {first.text if keeps_capital else first.lower_}"}


def pluralised(doc: Any) -> Changes | None:
    """The subject of the main clause, with the verbs that agree with it."""
    finite = _main_finite(doc)
    if finite is None or (subject := _subject(doc[:].root)) is None or doc[-1].text == "?":
        return None
    if _person(finite) == "many" or subject.tag_ == "NNP":
        return {}
    determiners = [child for child in subject.children if child.dep_ in ("det", "nummod")]
    if subject.tag_ == "NN" and any(subject.lefts) and all(each.lower_ in (*_PLURAL_OF, "the") for each in determiners):
        new = "people" if subject.lower_ == "person" else inflected(subject.lower_, "NNS")
        changes = {each.i: _PLURAL_OF[each.lower_] for each in determiners if each.lower_ != "the"} | {subject.i: new}
    elif subject.lower_ in ("he", "she", "i"):
        changes = {subject.i: _PLURAL_OF[subject.lower_]}
    else:
        return None
    owners = {"my": "our"} if subject.lower_ == "i" else dict.fromkeys(("his", "her", "its"), "their")
    changes |= {
        each.i: owners[each.lower_] for each in doc[subject.i :] if each.tag_ == "PRP$" and each.lower_ in owners
    }
    for verb in _finite_verbs(doc):
        agrees = _subject(_verb_of(verb)) == subject
        if agrees and (verb.tag_ == "VBZ" or verb.lower_ in ("was", "am", "'m")):
            changes[verb.i] = _conjugated(_lemma(verb), "past" if verb.tag_ == "VBD" else "present", "many")
    return changes
