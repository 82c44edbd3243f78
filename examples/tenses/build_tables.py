"""Splits a table of verbs into train.txt, valid.txt and test.txt, and adds made-up verbs to the first.

Irregular verbs are few, and are the ones people use most, so train.txt repeats them.
"""

import argparse
import random
from pathlib import Path

KEPT_LETTERS = 4  # of a stem's end, which decide how it inflects
BE = ["be", "is", "being", "was"]  # the source lacks it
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
    return [row for row in found if banned.isdisjoint(row)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verbs", type=Path, help="UTF-8, with rows such as: walk walks walking walked")
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--valid", type=int, default=300, help="verbs to choose settings on")
    parser.add_argument("--test", type=int, default=500)
    parser.add_argument("--made-up", type=int, default=24_000)
    parser.add_argument("--repeats", type=int, default=20, help="extra copies of each irregular verb")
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
    real = tables["train"]
    irregular = [BE, *filter(is_irregular, real)]
    spliced = made_up(real, args.made_up, banned={word for row in rows for word in row})
    tables["train"] = real + spliced + irregular * args.repeats
    for name, table in tables.items():
        (args.folder / f"{name}.txt").write_text("".join(f"{' '.join(row)}\n" for row in table), "utf-8")
    print(f"Training has {len(real):,} real verbs and {len(spliced):,} made-up ones. It repeats {len(irregular):,}.")


if __name__ == "__main__":
    main()
