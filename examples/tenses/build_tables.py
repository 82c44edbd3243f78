"""Splits a table of verbs into train.txt, valid.txt and test.txt, and adds made-up verbs to the first."""

import argparse
import random
from pathlib import Path

KEPT_LETTERS = 4  # of a stem's end, which decide how it inflects


def split(rows: list[list[str]], valid: int, test: int) -> dict[str, list[list[str]]]:
    """No training row shares a word with a held-out one."""
    rows = random.Random(0).sample(rows, len(rows))
    held_out = {word for row in rows[: valid + test] for word in row}
    train = [row for row in rows if held_out.isdisjoint(row)]
    return {"train": train, "valid": rows[test : test + valid], "test": rows[:test]}


def shared_letters(row: list[str]) -> int:
    """The length of the start that all the forms share."""
    return max(end for end in range(len(row[0]) + 1) if all(word.startswith(row[0][:end]) for word in row))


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
    real = len(tables["train"])
    tables["train"] += made_up(tables["train"], args.made_up, banned={word for row in rows for word in row})
    for name, table in tables.items():
        (args.folder / f"{name}.txt").write_text("".join(f"{' '.join(row)}\n" for row in table), "utf-8")
    print(f"Training has {real:,} real verbs and {len(tables['train']) - real:,} made-up ones.")


if __name__ == "__main__":
    main()
