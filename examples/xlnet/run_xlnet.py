"""Adapt an XLNet to your sentences by permutation language modelling, then train a VAE with it as the encoder.

    python examples/xlnet/run_xlnet.py sentences.txt --output_dir my-run

It runs as one process, and writes the XLNet to my-run/xlnet, the VAE to my-run/vae and figures to my-run/results.json.
"""

import argparse
import json
import math
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor
from transformers import (
    AutoConfig,
    DataCollatorForPermutationLanguageModeling,
    Trainer,
    TrainingArguments,
    XLNetConfig,
    XLNetLMHeadModel,
    XLNetTokenizer,
    set_seed,
)

from optimus_hf import OptimusForVAE, OptimusProcessor, VAETrainer, VAETrainingArguments, get_recipe, load_sentences

RECIPE = get_recipe("fast")
MAX_HELD_OUT = 2000


class PermutationCollator:
    """transformers' collator, made fit for padded sentences."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.draw = DataCollatorForPermutationLanguageModeling(tokenizer)

    def __call__(self, rows: list[dict[str, list[int]]]) -> dict[str, Tensor]:
        # The stock collator needs an even length, and returns no attention mask.
        padded = self.tokenizer.pad(rows, pad_to_multiple_of=2, padding_side="left", return_tensors="pt")
        while True:  # a batch of short sentences can draw no target, and its loss would be NaN
            drawn = self.draw(list(padded["input_ids"]))
            targets = drawn["labels"] != -100
            if targets.any():
                break
        # Its input_ids have <mask> for the targets, so none could read those before it in the order. Here they keep
        # their tokens, and are hidden from <sep> and <cls> too, through which a target would otherwise read itself.
        hidden = drawn["perm_mask"].bool() | (~targets[:, :, None] & targets[:, None, :])
        # Only the targets are predicted, where the stock mapping predicts every position.
        kept = targets.int().argsort(dim=1, descending=True, stable=True)[:, : int(targets.sum(1).max())]
        return {
            "input_ids": padded["input_ids"],
            "attention_mask": padded["attention_mask"],
            "perm_mask": hidden.float(),
            "target_mapping": drawn["target_mapping"].take_along_dim(kept[:, :, None], 1),
            "labels": drawn["labels"].gather(1, kept),
        }


def save_small_xlnet(sentences: list[str], folder: str, args: argparse.Namespace) -> None:
    """An untrained XLNet, with a tokenizer learned from the sentences."""
    tokenizer = XLNetTokenizer().train_new_from_iterator([sentences], args.vocab_size, show_progress=False)
    ids = {name: getattr(tokenizer, name) for name in ("pad_token_id", "bos_token_id", "eos_token_id")}
    sizes = {"d_model": args.hidden_size, "d_inner": 4 * args.hidden_size, "n_layer": args.layers, "n_head": 4}
    XLNetLMHeadModel(XLNetConfig(vocab_size=len(tokenizer), dropout=0.0, **sizes, **ids)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def read_sentences(args: argparse.Namespace) -> tuple[list[str], list[str]]:
    """The training and the held-out sentences."""
    train = load_sentences(args.train_file, text_column=args.text_column).shuffle(args.seed)["text"][:]
    if args.eval_file:
        return train, load_sentences(args.eval_file, text_column=args.text_column)["text"][:MAX_HELD_OUT]
    held_out = dict.fromkeys(train[: min(math.ceil(len(train) / 20), MAX_HELD_OUT)])
    return [text for text in train if text not in held_out], list(held_out)


def usable(sentences: list[str], name: str, processor: OptimusProcessor, max_length: int) -> dict[str, list[Any]]:
    """The `text` and `input_ids` of the sentences that are short enough and have a token to predict."""
    special = set(processor.encoder_tokenizer.all_special_ids)
    short = [text for text, n in zip(sentences, processor.count_tokens(sentences), strict=True) if n <= max_length]
    rows = zip(short, processor(short, padding=False)["encoder_input_ids"] if short else [], strict=True)
    kept = [(text, ids) for text, ids in rows if not special.issuperset(ids)]
    print(
        f"{len(kept)} {name} sentences; left out: {len(sentences) - len(short)} over {max_length} tokens, "
        f"{len(short) - len(kept)} with no known token"
    )
    if not kept:
        raise ValueError(f"No {name} sentence is left. Add sentences, or raise --max_length.")
    return {"text": [text for text, _ in kept], "input_ids": [ids for _, ids in kept]}


@torch.no_grad()
def permutation_loss(model: XLNetLMHeadModel, batches: list[dict[str, Tensor]]) -> float:
    """In nats a target."""
    model.eval()
    counts = [int((batch["labels"] != -100).sum()) for batch in batches]
    losses = [model(**{k: v.to(model.device) for k, v in batch.items()}, use_mems=False).loss for batch in batches]
    return sum(count * loss.item() for count, loss in zip(counts, losses, strict=True)) / sum(counts)


def unigram_loss(train: list[list[int]], batches: list[dict[str, Tensor]], tokenizer: Any) -> float:
    """The loss on the same targets of a model that knows only how often each token occurs."""
    counts = torch.tensor(list(chain(*train))).bincount(minlength=len(tokenizer)) + 1
    counts[tokenizer.all_special_ids] = 0
    targets = torch.cat([batch["labels"][batch["labels"] != -100] for batch in batches])
    return -(counts / counts.sum()).log()[targets].mean().item()


def adapt(
    model: XLNetLMHeadModel, tokenizer: Any, train: list[list[int]], held_out: list[list[int]], args: argparse.Namespace
) -> dict[str, float]:
    collator = PermutationCollator(tokenizer)
    rows = [{"input_ids": ids} for ids in sorted(held_out, key=len)]
    # Drawn once, so that every figure has the same targets and orders.
    batches = [collator(rows[start : start + args.batch_size]) for start in range(0, len(rows), args.batch_size)]
    arguments = TrainingArguments(
        str(args.output_dir / "xlnet"),
        max_steps=args.xlnet_steps,
        per_device_train_batch_size=args.batch_size,
        learning_rate=args.learning_rate or (2e-3 if args.from_scratch else 2e-5),
        warmup_steps=0.05,
        train_sampling_strategy="group_by_length",
        logging_steps=0.1,
        save_strategy="no",
        seed=args.seed,
        use_cpu=args.use_cpu,
    )
    dataset = [{"input_ids": ids} for ids in train]
    trainer = Trainer(model, arguments, collator, train_dataset=dataset, processing_class=tokenizer)
    before = permutation_loss(model, batches)
    print(f"Held-out permutation loss before: {before:.3f}")
    trainer.train()
    trainer.save_model()
    after = permutation_loss(model, batches)
    print(f"Held-out permutation loss after: {after:.3f}")
    unigram = unigram_loss(train, batches, tokenizer)
    return {"permutation_loss_before": before, "permutation_loss_after": after, "unigram_loss": unigram}


def train_vae(
    processor: OptimusProcessor, train: list[str], held_out: list[str], args: argparse.Namespace
) -> dict[str, float]:
    """The settings are those of the fast recipe, with another pooling and number of steps, and no wording."""
    settings = RECIPE.model | {"pooling": args.pooling, "wording_tokens": 0}
    model = OptimusForVAE.from_encoder_decoder_pretrained(args.output_dir / "xlnet", args.decoder, **settings)
    arguments = VAETrainingArguments(
        str(args.output_dir / "vae"),
        **RECIPE.training | {"max_steps": args.vae_steps},
        logging_steps=0.1,
        save_strategy="no",
        seed=args.seed,
        use_cpu=args.use_cpu,
    )
    held_out = held_out[: args.vae_eval_sentences]
    trainer = VAETrainer(model, arguments, train_dataset=train, eval_dataset=held_out, processing_class=processor)
    trainer.train()
    trainer.save_model()
    trainer.save_state()
    return trainer.evaluate()


def positive(kind: type) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"must be above 0; got {text}")
        return kind(text)

    return number


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train_file", help="sentences, in any format that optimus-hf reads")
    parser.add_argument("--output_dir", type=Path, required=True, help="a new or empty folder")
    parser.add_argument("--eval_file", help=f"held-out sentences, {MAX_HELD_OUT} at most (default: 5%% of train_file)")
    parser.add_argument("--text_column", help="the column of sentences in a table")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--xlnet", default="xlnet/xlnet-base-cased", help="a Hub id or folder (default: %(default)s)")
    start.add_argument("--from_scratch", action="store_true", help="start from a small new XLNet and tokenizer")
    parser.add_argument("--decoder", default=RECIPE.decoder, help="the VAE's decoder (default: %(default)s)")
    parser.add_argument("--pooling", choices=("summary", "mean"), default="summary", help="(default: %(default)s)")
    parser.add_argument("--learning_rate", type=positive(float), help="XLNet's (default: 2e-5, or 2e-3 from scratch)")
    for name, default, meaning in (
        ("xlnet_steps", 1000, "steps of permutation language modelling"),
        ("batch_size", 32, "sentences in each of those steps"),
        ("vae_steps", 1000, "steps of VAE training"),
        ("vae_eval_sentences", 500, "held-out sentences that the VAE is scored on"),
        ("max_length", 128, "sentences with more tokens are left out"),
        ("vocab_size", 4000, "from scratch: the most tokens in the vocabulary"),
        ("hidden_size", 128, "from scratch: the width, a multiple of 4"),
        ("layers", 3, "from scratch: the depth"),
    ):
        parser.add_argument(f"--{name}", type=positive(int), default=default, help=f"{meaning} (default: {default})")
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--use_cpu", action="store_true", help="even if there is a GPU")
    return parser


def main() -> None:
    parser = make_parser()
    args = parser.parse_args()
    if args.output_dir.is_file() or any(args.output_dir.glob("*")):
        parser.error(f"{args.output_dir} is not an empty folder: choose another --output_dir")
    if args.hidden_size % 4:
        parser.error(f"--hidden_size must be a multiple of 4; got {args.hidden_size}")
    set_seed(args.seed)

    try:  # whatever can be refused is read here, before any training
        train_text, held_out_text = read_sentences(args)
        if not train_text:
            raise ValueError(f"{args.train_file} has too few different sentences to hold some out.")
        with TemporaryDirectory() as scratch:
            source = scratch if args.from_scratch else args.xlnet
            if args.from_scratch:
                save_small_xlnet(train_text, scratch, args)
            processor = OptimusProcessor.from_encoder_decoder_pretrained(source, args.decoder)
            if (kind := AutoConfig.from_pretrained(source).model_type) != "xlnet":
                raise ValueError(f"--xlnet needs an XLNet, and {source} is a {kind}.")
            limit = min(args.max_length, processor.max_length)
            train = usable(train_text, "training", processor, limit)
            held_out = usable(held_out_text, "held-out", processor, limit)
            OptimusForVAE.from_encoder_decoder_pretrained(source, args.decoder)  # both have all their weights
            xlnet = XLNetLMHeadModel.from_pretrained(source, dtype=torch.float32)
        args.output_dir.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        parser.error(str(error))

    results = adapt(xlnet, processor.encoder_tokenizer, train["input_ids"], held_out["input_ids"], args)
    del xlnet
    results |= train_vae(processor, train["text"], held_out["text"], args)
    (args.output_dir / "results.json").write_text(json.dumps(results, indent=2) + "\n")
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
