"""Draws true against inferred posterior means as a plain VAE and a BN-VAE train on synthetic text (Zhu et al., 2020).

python posterior_means.py --output_dir means
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from transformers import HfArgumentParser, TrainerCallback, set_seed

from optimus_hf import LstmProcessor, LstmVAE, VAETrainer, VAETrainingArguments, plot_posterior_means

WORDS, LENGTH, SENTENCES = 30, 10, 5000
MODELS = {"vae": {}, "bn-vae": {"bn_gamma": 1.0}}


@dataclass
class PlotArguments:
    plots: int = field(default=4, metadata={"help": "How many times each model is drawn, evenly over its run."})
    points: int = field(default=500, metadata={"help": "Sentences in a plot."})


def synthetic_sentences() -> list[str]:
    """A hidden number picks the range of a sentence's first word, and each word then tends to follow the last."""
    position, columns = WORDS / 2 + WORDS / 6 * torch.randn(SENTENCES), []
    for _ in range(LENGTH):
        position = (position + torch.randn(SENTENCES)).clamp(0, WORDS)
        columns.append(position.round().long())
    return [" ".join(f"w{word}" for word in row) for row in torch.stack(columns, 1).tolist()]


@dataclass
class Draw(TrainerCallback):
    name: str
    sentences: list[str]
    plots: int

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any, processing_class: Any, **_: Any) -> None:
        if state.global_step in {state.max_steps * (plot + 1) // self.plots for plot in range(self.plots)}:
            figure = plot_posterior_means(model, processing_class, self.sentences)
            figure.suptitle(f"{self.name}, step {state.global_step:,}")
            figure.savefig(Path(args.output_dir, f"{self.name}-{state.global_step}.png"))


def main() -> None:
    parser = HfArgumentParser((PlotArguments, VAETrainingArguments))
    parser.set_defaults(max_steps=1000, learning_rate=3e-3, per_device_train_batch_size=32, beta_schedule="constant")
    parser.set_defaults(save_strategy="no", prior_components=0, show_reconstructions=0)
    plotting, arguments = parser.parse_args_into_dataclasses()
    if any(Path(arguments.output_dir).glob("*.png")):
        parser.error(f"{arguments.output_dir} already holds plots. Choose another folder.")
    set_seed(arguments.seed)
    sentences = synthetic_sentences()
    processor = LstmProcessor.from_corpus(sentences)
    for name, settings in MODELS.items():
        model = LstmVAE.from_processor(
            processor, latent_size=1, embedding_size=32, hidden_size=32, dropout=0.0, **settings
        )
        draw = Draw(name, sentences[: plotting.points], plotting.plots)
        VAETrainer(model, arguments, train_dataset=sentences, processing_class=processor, callbacks=[draw]).train()


if __name__ == "__main__":
    main()
