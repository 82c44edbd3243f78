"""Splits a table of verbs into train.txt, valid.txt and test.txt, and writes all.txt, which holds none out.

The two training tables also get made-up verbs, and copies of the irregular and the commonest ones.
"""

import argparse
import random
from itertools import takewhile
from pathlib import Path

KEPT_LETTERS = 4  # of a stem's end, which decide how it inflects
PREFIXES = "re un over out mis under with counter pre dis fore inter"
# With fewer copies than the row of "be", these win only where a word is in no other row.
ALSO_BE = [["am", "is", "being", "was"], ["are", "is", "being", "were"]]
COMMONEST = [line.split() for line in Path(__file__).with_name("commonest.txt").read_text("utf-8").splitlines()]
# No rule gives the past of these common verbs, so holding one out would only make the model get it wrong.
NEVER_HELD_OUT = (
    "become begin break bring build buy catch choose come do draw drink drive eat fall feel find fly get give go grow "
    "have hear hold keep know leave lose make meet pay put rise run say see sell send sit speak stand take teach tell "
    "think win write"
)


def split(rows: list[list[str]], valid: int, test: int) -> dict[str, list[list[str]]]:
    """No training row shares a word with a held-out one."""
    kept = set(NEVER_HELD_OUT.split())
    rows = sorted(random.Random(0).sample(rows, len(rows)), key=lambda row: row[0] in kept)
    held_out = {word for row in rows[: valid + test] for word in row}
    train = [row for row in rows if held_out.isdisjoint(row)]
    return {"train": train, "valid": rows[test : test + valid], "test": rows[:test]}


def shared_letters(row: list[str]) -> int:
    """The length of the start that all the forms share."""
    return max(end for end in range(len(row[0]) + 1) if all(word.startswith(row[0][:end]) for word in row))


def is_irregular(row: list[str]) -> bool:
    base, _, _, past = row
    return not (past.endswith("ed") and len(past) > len(base))


def made_up(rows: list[list[str]], count: int, banned: set[str]) -> list[list[str]]:
    """The start of one verb on the end of another, in all its forms. These teach the model to spell any stem."""
    generator, found = random.Random(0), []
    endings = [(row, room) for row in rows if (room := shared_letters(row) - KEPT_LETTERS + 1) > 0]
    for row, room in generator.choices(endings, k=count) if endings else ():
        cut = generator.randint(1, room)
        start = generator.choice(rows)[0][: max(1, cut + generator.randint(-1, 2))]
        found.append([start + word[cut:] for word in row])
    regular = [row for row in rows if not is_irregular(row)]
    for row in generator.choices(regular, k=count // 4) if regular else ():  # short stems, which no splice gives
        start, cut = (onset(each[0]) for each in (generator.choice(rows), row))
        found.append([start + word[len(cut) :] for word in row])
    irregular = list(filter(is_irregular, rows))
    for row in generator.choices(rows + 5 * irregular, k=count // 6):
        prefix = generator.choice(PREFIXES.split())
        found.append([prefix + word for word in row])
    return [row for row in found if banned.isdisjoint(row)]


def onset(word: str) -> str:
    """The consonants that it starts with."""
    return "".join(takewhile(lambda letter: letter not in "aeiouy", word))


def enriched(real: list[list[str]], count: int, repeats: int, banned: set[str], held_out: set[str]) -> list[list[str]]:
    """Without its copies, a verb that follows no rule is outweighed by the thousands that do."""
    common = [row for row in COMMONEST if held_out.isdisjoint(row)]
    suppletive = [row for row in common if row[0] in ("be", "have", "do", "go")]
    copies = [*filter(is_irregular, real), *common, *3 * list(filter(is_irregular, common)), *15 * suppletive]
    return real + made_up(real, count, banned) + copies * repeats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verbs", type=Path, help="UTF-8, with rows such as: walk walks walking walked")
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--valid", type=int, default=300, help="verbs to choose settings on")
    parser.add_argument("--test", type=int, default=500)
    parser.add_argument("--made-up", type=int, default=24_000)
    parser.add_argument("--repeats", type=int, default=15, help="extra copies of an irregular or common verb")
    args = parser.parse_args()
    try:
        rows = [line.split() for line in args.verbs.read_text("utf-8-sig").splitlines() if line.strip()]
        if odd := [row for row in rows if len(row) != 4]:
            parser.error(f"{args.verbs} needs four forms a row, with spaces between them; got {' '.join(odd[0])!r}.")
        if len(rows) <= args.valid + args.test:
            parser.error(f"{args.verbs} has {len(rows):,} rows, which leaves none to train on.")
        args.folder.mkdir(parents=True)
    except (OSError, UnicodeDecodeError) as error:
        parser.error(str(error))
    tables = split(rows, args.valid, args.test)
    held_out = {word for row in tables["valid"] + tables["test"] for word in row}
    sizes, banned = (args.made_up, args.repeats), {word for row in rows + COMMONEST for word in row}
    tables["train"] = enriched(tables["train"], *sizes, banned, held_out)
    tables["all"] = enriched(rows, *sizes, banned, set()) + 3 * args.repeats * ALSO_BE
    for name, table in tables.items():
        (args.folder / f"{name}.txt").write_text("".join(f"{' '.join(row)}\n" for row in table), "utf-8")
    print(*(f"{name}.txt has {len(table):,} rows." for name, table in tables.items()))


if __name__ == "__main__":
    main()
