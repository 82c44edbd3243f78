"""Writes what the rewriter trains on: a line of JSON for each sentence, with its edited forms by name.

An edit that is missing from a line is not known for that sentence.
"""

import argparse
import json
import random
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import grammar
import spacy
import written
from corpora import prose, read_lines
from drills import drills

EACH_SOURCE, EVERYDAY = 3_000, 12_000
REWORDINGS, REVIEWS = 3, 10  # draws from each model-written template
JOINTS = (" and", ", and", ", but", " but", ",", ";", " -", ", although", " though")
DRILLS = {"VERB": 110_000, "NOUN": 20_000}
# Sources whose sentences have no sentiment to change.
NEUTRAL = ("gsm8k", "snips", "recipes", "gap", "sgd", "factbook", "freshwiki", "squad_questions", "tldr")
TENSES = ("past", "present", "future")
RULES = {
    "negation": grammar.negated,
    "affirmation": grammar.affirmed,
    "question": grammar.asked,
    "plural": grammar.pluralised,
}
INVERSES = {"negation": "affirmation", "question": "statement", "plural": "singular"}
Row = dict[str, str]


def by_rules(doc: Any) -> Row:
    changes = {tense: grammar.in_tense(doc, tense) for tense in TENSES}
    changes |= {name: rule(doc) for name, rule in RULES.items()}
    row = {name: grammar.rendered(doc, found) for name, found in changes.items() if found is not None}
    row |= {INVERSES[name]: doc.text for name in ("question", "plural") if row.get(name, doc.text) != doc.text}
    return {"text": doc.text} | row


def by_synonyms(doc: Any, table: dict[tuple[str, str], list[str]], chance: random.Random) -> str:
    changes, place = {}, 0
    while place < len(doc):
        token, size = doc[place], 1
        phrases = [(size, table.get(("ANY", doc[place : place + size].text.lower()))) for size in (5, 4, 3, 2, 1)]
        if found := next(((size, words) for size, words in phrases if words and place + size <= len(doc)), None):
            size, new = found[0], _drawn(found[1], chance)
        else:
            new = _synonym(token, table, chance)
        is_name = token.i and token.text[0].isupper() and token.text != "I"
        whole = not place or doc[place - 1].whitespace_
        if new and whole and not is_name and doc[place + size : place + size + 1].text not in ("-", "n't"):
            changes |= dict.fromkeys(range(place, place + size - 1), "")
            changes[place + size - 1] = grammar.cased_like(re.sub(r"\bi\b", "I", new), token)
            if place and doc[place - 1].lower_ in ("a", "an"):
                changes[place - 1] = grammar.cased_like("an" if new[0] in "aeio" else "a", doc[place - 1])
        place += size
    return grammar.rendered(doc, changes)


def _drawn(words: list[str], chance: random.Random) -> str:
    return chance.choice([words[0], *words])


def _synonym(token: Any, table: dict[tuple[str, str], list[str]], chance: random.Random) -> str | None:
    words = table.get((token.pos_, token.lemma_.lower() if token.pos_ in ("VERB", "NOUN") else token.lower_))
    if not words or token.dep_ == "compound" or any(child.dep_ in ("prt", "compound") for child in token.children):
        return None
    parts = _drawn(words, chance).split()
    if token.tag_ in ("VBZ", "VBD", "VBG", "VBN", "NNS"):
        head = -1 if token.tag_ == "NNS" else 0
        parts[head] = grammar.inflected(parts[head], token.tag_)
    return " ".join(parts)


def from_sentences(texts: Iterable[str], nlp: Any, chance: random.Random, rewords: bool) -> Iterator[Row]:
    """Each sentence, and some of its edits as sentences in their turn, since few real ones are in the future."""
    table, others = written.synonyms(), []
    for doc in nlp.pipe(texts, batch_size=128):
        row = by_rules(doc)
        yield row | ({"synonyms": by_synonyms(doc, table, chance)} if rewords and chance.random() < 0.6 else {})
        if len(doc) > 24 or not (
            edits := [name for name in (*TENSES, *INVERSES) if row.get(name, doc.text) != doc.text]
        ):
            continue
        name = chance.choice(edits + ["present"] * 3 * ("present" in edits))
        if name in INVERSES and chance.random() < 0.6:
            yield {"text": row[name], name: row[name], INVERSES[name]: doc.text}
        elif name in TENSES:
            others.append((row[name], {tense: row[tense] for tense in ("past", "present")}))
    for doc, known in nlp.pipe(others, as_tuples=True, batch_size=128):
        row = by_rules(doc)
        yield row if known.items() <= row.items() else {"text": doc.text} | known  # the parser missed a verb


def made_sentences(chance: random.Random) -> Iterator[str]:
    yield from (written.rewording(template, chance)[0] for template in written.templates("rewordings"))
    yield from (written.opposites(template, chance)[0] for template in written.templates("sentiment"))


def joined(first: str, joint: str, second: str) -> str:
    start = second[:2] if second[:2] in ("I ", "I'") else second[:2].lower()
    return f"{first.rstrip('.!?')}{joint} {start}{second[2:]}"


def from_templates(neutral: list[str], chance: random.Random) -> Iterator[Row]:
    for template in REWORDINGS * written.templates("rewordings"):
        yield dict(zip(("text", "rewording"), written.rewording(template, chance), strict=True))
    reviews = written.templates("sentiment")
    for template in REVIEWS * reviews:
        forms = written.opposites(template, chance)
        if chance.random() < 0.2:  # real reviews run on, and mix praise with blame
            joint, others = chance.choice(JOINTS), written.opposites(chance.choice(reviews), chance)
            forms = tuple(joined(first, joint, second) for first, second in zip(forms, others, strict=True))
        yield dict(zip(("text", "positive", "negative"), forms, strict=True))
    for text in neutral:
        yield dict.fromkeys(("text", "positive", "negative"), text)


def as_typed(rows: Iterable[Row], chance: random.Random) -> Iterator[Row]:
    """Some rows in lower case, with no last mark or with spaces around the marks, as many corpora are."""
    for row in rows:
        share = 0.3 if "positive" in row else 0.06
        if (drawn := chance.random()) < share:
            row = {
                name: re.sub(r"(?<=\S)([.,!?](?!\d)|n't|'(?:s|m|re|ve|ll|d)\b)", r" \1", text.lower())
                for name, text in row.items()
            }
        elif drawn < share + 0.06:
            row = {
                name: text.lower().rstrip(".?!") for name, text in row.items() if name not in ("question", "statement")
            }
        elif drawn < share + 0.09 and "question" not in row and "statement" not in row:
            row = {name: text.rstrip(".?!") for name, text in row.items()}
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("everyday", type=Path, help="corpus.txt of the recipe of everyday-english")
    parser.add_argument("broad", type=Path, help="the folder of prose")
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    chance, nlp = random.Random(0), spacy.load("en_core_web_sm", exclude=["ner"])
    real = prose(args.broad, 0, EACH_SOURCE) + chance.sample(read_lines(args.everyday), EVERYDAY)
    facts = [text for name in NEUTRAL for text in read_lines(args.broad / f"{name}.txt.gz")[:800]]
    with args.output.open("x", encoding="utf-8") as file:
        parsed = list(from_sentences(real, nlp, chance, rewords=True))
        for rows in (
            parsed,
            *(drills(parsed, part, count, chance) for part, count in DRILLS.items()),
            from_sentences(made_sentences(chance), nlp, chance, rewords=False),
            from_templates(facts, chance),
        ):
            file.writelines(json.dumps(row) + "\n" for row in as_typed(rows, chance))


if __name__ == "__main__":
    main()
