"""Learn to reply from a table of contexts and responses and, optionally, in the style of a file of sentences.

python examples/tasks/run_dialogue.py pairs.csv --output-dir my-responder --ask "How was your day?"
python examples/tasks/run_dialogue.py pairs.csv --output-dir my-responder --style-file holmes.txt
"""

import argparse
from pathlib import Path

from optimus_hf import load_sentences
from optimus_hf.tasks import Responder

STYLES = (0, 0.5, 1)


def run(args: argparse.Namespace) -> None:
    if args.output_dir.exists() and (args.output_dir.is_file() or any(args.output_dir.iterdir())):
        raise ValueError(f"{args.output_dir} is not an empty folder. Choose another --output-dir.")

    def turns(context: str) -> list[str]:
        return [turn for turn in context.split(args.turn_separator) if turn.strip()]

    if not all(map(turns, args.ask)):
        raise ValueError("--ask needs some text to reply to.")
    pairs = load_sentences(args.file, text_column=args.context_column, pair_column=args.response_column)[:]
    args.output_dir.mkdir(parents=True, exist_ok=True)
    responder = Responder.fit(
        list(map(turns, pairs["text"])),
        pairs["text_pair"],
        style_sentences=load_sentences(args.style_file)["text"][:] if args.style_file else None,
        model=args.model,
        decoder=args.decoder,
        num_train_epochs=args.epochs,
        per_device_train_batch_size=args.batch_size,
        new_weights_learning_rate=args.learning_rate,
        seed=args.seed,
    )
    responder.save_pretrained(args.output_dir)

    for context in args.ask or pairs["text"][:3]:
        print(context)
        for style in STYLES if args.style_file else STYLES[:1]:
            for reply in responder.respond(turns(context), 3, style=style, seed=args.seed):
                print(f"  style {style}: {reply}" if args.style_file else f"  {reply}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", help="a context and its response in each row, in any format that the commands read")
    parser.add_argument("--output-dir", type=Path, required=True, help="a new folder for the model")
    parser.add_argument("--style-file", help="sentences in a style; they need not be replies")
    parser.add_argument("--model", help="a VAE, or a dialogue model to train further; by default as in Responder.fit")
    parser.add_argument("--decoder", help="a pretrained language model, to take the place of the model's decoder")
    parser.add_argument("--context-column", default="context")
    parser.add_argument("--response-column", default="response")
    parser.add_argument("--turn-separator", default="|||", help="what stands between the turns of a context")
    parser.add_argument("--ask", nargs="+", default=[], help="contexts to reply to; by default the file's first three")
    parser.add_argument("--epochs", type=float, default=1)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--learning-rate", type=float, default=5e-4, help="of the context layers and the adapters")
    parser.add_argument("--seed", type=int, default=0)
    try:
        run(parser.parse_args())
    except (ValueError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
