"""Train a `Responder` on DailyDialog or, with --sherlock, go on training one with the style of Sherlock Holmes."""

import argparse
import json
import random
import time
from pathlib import Path

from dialogue_data import read_dialogues, read_styled

from optimus_hf.tasks import Responder

BATCH, TURNS, CONTEXT_TOKENS = 16, 5, 64


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dailydialog", type=Path, help="the folder with train.jsonl")
    parser.add_argument("output", type=Path, help="a new folder for the model")
    parser.add_argument("--sherlock", type=Path, help="the folder with train.txt")
    parser.add_argument("--model", help="the model to start from, in place of the default of Responder.fit")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--max-words", type=int, default=24, help="longer responses and style sentences are left out")
    parser.add_argument("--skip-steps", type=int, default=0, help="pass over the rows that an earlier run read")
    parser.add_argument("--resume", action="store_true")
    args = parser.parse_args()
    if args.output.exists() and not args.resume:
        parser.error(f"{args.output} exists: choose another folder, or pass --resume")

    def is_short(text):
        return len(text.split()) <= args.max_words

    rows = [row for row in read_dialogues(args.dailydialog / "train.jsonl") if is_short(row["responses"][0])]
    random.Random(0).shuffle(rows)
    rows = rows[args.skip_steps * BATCH :][: args.steps * BATCH]
    styled = args.sherlock and list(filter(is_short, read_styled(args.sherlock / "train.txt")))
    start = time.process_time()
    responder = Responder.fit(
        [row["turns"][-TURNS:] for row in rows],
        [row["responses"][0] for row in rows],
        style_sentences=styled,
        model=args.model,
        context_tokens=CONTEXT_TOKENS,
        output_dir=str(args.output / "checkpoints"),
        resume_from_checkpoint=args.resume,
        per_device_train_batch_size=BATCH,
        save_strategy="steps",
        save_steps=50,
        save_total_limit=1,
        logging_steps=20,
        disable_tqdm=True,
    )
    responder.save_pretrained(args.output)
    run = {"pairs": len(rows), "style_sentences": len(styled or ()), "cpu_seconds": round(time.process_time() - start)}
    (args.output / "run.json").write_text(json.dumps(run | {"turns": TURNS, "max_words": args.max_words}))


if __name__ == "__main__":
    main()
