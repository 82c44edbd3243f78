"""LangVAE 0.6.13 as a contender. It runs in an environment of its own.

Sizes and learning rate are its README's. It gets one β cycle, so β stays 0 in a short race, which favours its BLEU.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

import torch
from langvae import LangVAE
from langvae.data_conversion.tokenization import TokenizedDataSet, collate_sparse_fn
from langvae.decoders import SentenceDecoder
from langvae.encoders import SentenceEncoder
from langvae.trainers import CyclicalScheduleKLThresholdTrainer, CyclicalScheduleKLThresholdTrainerConfig
from pythae.models.vae import VAEConfig
from pythae.trainers.training_callbacks import TrainingCallback

from .turns import Turns

LATENT_SIZE = 128
MAX_LENGTH = 32


class AfterEachStep(TrainingCallback):
    def __init__(self, goes_on: Callable[[int], bool]) -> None:
        self.goes_on, self.steps = goes_on, 0

    def on_train_step_end(self, *_: Any, **__: Any) -> None:
        self.steps += 1
        if not self.goes_on(self.steps):
            raise StopIteration


def train(model: LangVAE, sentences: list[str], batch: int, goes_on: Callable[[int], bool]) -> None:
    """One pass over `sentences`, in order, or less."""
    with TemporaryDirectory() as folder, suppress(StopIteration):
        config = CyclicalScheduleKLThresholdTrainerConfig(
            output_dir=folder,
            num_epochs=1,
            learning_rate=1e-3,
            per_device_train_batch_size=batch,
            optimizer_cls="AdamW",
            no_cuda=str(model.decoder.device) == "cpu",
        )
        data = TokenizedDataSet(sentences, model.decoder.tokenizer, MAX_LENGTH)
        CyclicalScheduleKLThresholdTrainer(model, data, None, config, [AfterEachStep(goes_on)]).train()


def race(model: LangVAE, task: dict[str, Any]) -> dict[str, Any]:
    """Train for `seconds`, not counting the first steps, in which LangVAE compiles its loss. Then reconstruct."""
    stamps: list[float] = []
    size = task["batch"]

    def goes_on(step: int) -> bool:
        stamps.append(time.perf_counter())
        return step <= 3 or stamps[-1] - stamps[2] < task["seconds"]

    train(model, task["sentences"], size, goes_on)
    model.eval()
    data, decoded = TokenizedDataSet(task["held_out"], model.decoder.tokenizer, MAX_LENGTH), []
    tokenizer = model.decoder.tokenizer
    with torch.no_grad():
        for start in range(0, len(data), size):
            batch = collate_sparse_fn([data[row] for row in range(start, min(start + size, len(data)))])
            ids = model.decoder(model.encoder(batch["data"]).embedding)["reconstruction"].argmax(-1)
            # Its own decode_sentences keeps what follows the end token, which would only lower its BLEU.
            decoded += [text.split(tokenizer.eos_token)[0].strip() for text in tokenizer.batch_decode(ids)]
    return {"steps": len(stamps), "seconds": stamps[-1] - stamps[2], "reconstructions": decoded}


def main() -> None:
    turns = Turns()
    task, (encoder_name, decoder_name) = turns.task, turns.task["backbones"]
    if task["device"] != "cpu":
        turns.synchronize = torch.cuda.synchronize
    torch.manual_seed(0)
    decoder = SentenceDecoder(decoder_name, LATENT_SIZE, task.get("tokens", MAX_LENGTH), device=task["device"])
    encoder = SentenceEncoder(
        encoder_name, LATENT_SIZE, decoder.tokenizer, task.get("caching", False), device=task["device"]
    )
    model = LangVAE(VAEConfig(latent_dim=LATENT_SIZE), encoder, decoder)
    if task["job"] == "race":
        turns.send(race(model, task))
    elif task["job"] == "decode":
        while turns.next():
            with torch.no_grad():
                model.eval().decode_sentences(torch.randn(task["latents"], LATENT_SIZE))
        turns.finish({"sentences": task["latents"]})
    else:
        steps = len(task["sentences"]) // task["batch"]
        # A pass before the first turn lets it compile its loss, and fill its cache of encodings if it has one.
        train(model, task["sentences"] * 100, task["batch"], lambda step: step % steps > 0 or turns.next())
        turns.finish({"sentences": len(task["sentences"])})


if __name__ == "__main__":
    main()
