"""Training time to reconstruction BLEU 25 on the small backbones: `fast`, `paper`, and LangVAE."""

import random
import time
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

from sacrebleu import corpus_bleu
from transformers import PrinterCallback, TrainerCallback, set_seed

from optimus_hf import LatentSpace, OptimusForVAE, OptimusProcessor, VAETrainer, VAETrainingArguments, get_recipe
from optimus_hf.data.sampler import LengthBucketSampler

from .turns import Contender

GOAL = 25.0
HELD_OUT = 200
PAPER_ALLOWANCE = 5  # times what `fast` took: the target, beyond which more time would prove nothing
_LANGVAE_BATCH = 50
_FAST = get_recipe("fast")
_NO_WORDING = {"wording_tokens": 0}  # with one, any model would reach the goal before its first step
_BACKBONES = _FAST.encoder, _FAST.decoder


class Stopwatch(TrainerCallback):
    """Measures BLEU every `interval` steps, off the clock, and ends the run at the goal or after `limit` seconds."""

    def __init__(self, held_out: list[str], interval: int, limit: float) -> None:
        self.held_out, self.interval, self.limit = held_out, interval, limit
        self.curve: list[dict[str, float]] = []

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.start = time.perf_counter()

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any, processing_class: Any, **_: Any) -> None:
        seconds, step = time.perf_counter() - self.start, state.global_step
        if step % self.interval == 0 or seconds >= self.limit or step == state.max_steps:
            decoded = LatentSpace(model, processing_class, quiet=True).reconstruct(self.held_out)
            self.curve.append({"steps": step, "seconds": seconds, "bleu": corpus_bleu(decoded, [self.held_out]).score})
            if self.curve[-1]["bleu"] >= GOAL or seconds >= self.limit:
                raise StopIteration
            self.start = time.perf_counter() - seconds


def run_recipe(name: str, sentences: list[str], stopwatch: Stopwatch, device: str) -> dict[str, Any]:
    recipe = get_recipe(name)
    with TemporaryDirectory() as folder:
        quiet = {"save_strategy": "no", "show_reconstructions": 0, "disable_tqdm": True, "prior_components": 0}
        arguments = VAETrainingArguments(folder, use_cpu=device == "cpu", **quiet, **recipe.training)
        set_seed(arguments.seed)
        trainer = VAETrainer(
            OptimusForVAE.from_encoder_decoder_pretrained(*_BACKBONES, **recipe.model | _NO_WORDING),
            arguments,
            train_dataset=sentences,
            processing_class=OptimusProcessor.from_encoder_decoder_pretrained(*_BACKBONES, **recipe.processor),
            callbacks=[stopwatch],
        )
        trainer.remove_callback(PrinterCallback)
        with suppress(StopIteration):
            trainer.train()
    return {**stopwatch.curve[-1], "dtype": "bfloat16" if arguments.bf16 else "float32", "curve": stopwatch.curve}


def race(sentences: list[str], held_out: list[str], device: str, langvae: str | None) -> dict[str, dict[str, Any]]:
    held_out = held_out[:HELD_OUT]
    results = {"fast": run_recipe("fast", sentences, Stopwatch(held_out, 25, float("inf")), device)}
    seconds = results["fast"]["seconds"]
    if langvae:
        # Batches of one length are quicker, but it learns the end token only from padding. So it gets both orders.
        by_length = list(LengthBucketSampler([len(text) for text in sentences], _LANGVAE_BATCH, seed=0))
        shuffled = random.Random(0).sample(range(len(sentences)), len(sentences))
        task = {"job": "race", "backbones": _BACKBONES, "device": device, "seconds": seconds, "held_out": held_out}
        for name, order in (("LangVAE, batched by length", by_length), ("LangVAE, shuffled", shuffled)):
            ordered = {"sentences": [sentences[row] for row in order], "batch": _LANGVAE_BATCH}
            with Contender(langvae, "langvae_worker", task | ordered) as contender:
                run = contender.hear()
            bleu = corpus_bleu(run["reconstructions"], [held_out]).score
            results[name] = {**run, "reconstructions": run["reconstructions"][:5], "bleu": bleu, "dtype": "float32"}
    results["paper"] = run_recipe("paper", sentences, Stopwatch(held_out, 200, PAPER_ALLOWANCE * seconds), device)
    return {name: {**run, "reached": run["bleu"] >= GOAL} for name, run in results.items()}
