"""Learn the labels of your own file, then write new sentences with each label and rewrite yours towards it.

python examples/tasks/run_labels.py reviews.csv --output-dir my-labels
python examples/tasks/run_labels.py reviews.csv --output-dir my-labels --model my-vae --method gan
"""

import argparse
from pathlib import Path

from optimus_hf import load_sentences
from optimus_hf.tasks import LabelConditional


def run(args: argparse.Namespace) -> None:
    if args.output_dir.exists() and (args.output_dir.is_file() or any(args.output_dir.iterdir())):
        raise ValueError(f"{args.output_dir} is not an empty folder. Choose another --output-dir.")
    if args.n < 1:
        raise ValueError(f"-n must be at least 1; got {args.n}.")
    if not 0 <= args.strength <= 100:
        raise ValueError(f"--strength must be from 0 to 100; got {args.strength}.")
    rows = load_sentences(args.file, text_column=args.text_column, label_column=args.label_column)
    if "label" not in rows.column_names:
        raise ValueError(f"{args.file} has no label column. Add one, or name it with --label-column.")
    args.output_dir.mkdir(parents=True, exist_ok=True)
    model = LabelConditional.fit(rows["text"][:], rows["label"][:], args.model, method=args.method, seed=args.seed)
    model.save_pretrained(args.output_dir)

    processor, table = model.space.processor, rows.shuffle(seed=args.seed)[:]
    for label in model.labels:
        for sentence in model.sample(args.n, label=label, seed=args.seed):
            print(f"new\t{label}\t{sentence}")
        others = [text for text, own in zip(table["text"], table["label"], strict=True) if own != label][: args.n]
        others = [text for text in others if processor.count_tokens(text)[0] <= processor.max_length]
        for before, after in zip(others, model.transfer(others, to=label, strength=args.strength), strict=True):
            print(f"rewritten\t{label}\t{after}\tfrom: {before}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", help="labelled sentences, in any format that the commands read")
    parser.add_argument("--output-dir", type=Path, required=True, help="for the label-conditional model")
    parser.add_argument("--model", help="a trained VAE (default: the included one)")
    parser.add_argument("--method", choices=["prior", "gan"], default="prior")
    parser.add_argument("-n", type=int, default=5, help="sentences to write, and to rewrite, for each label")
    parser.add_argument("--strength", type=float, default=1.0, help="of the rewriting")
    parser.add_argument("--text-column")
    parser.add_argument("--label-column")
    parser.add_argument("--seed", type=int, default=0)
    try:
        run(parser.parse_args())
    except (ValueError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
