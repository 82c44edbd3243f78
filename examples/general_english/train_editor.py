"""Gives a trained VAE a wording, and trains its editor alone."""

import argparse
from pathlib import Path

from corpora import read_lines
from transformers import set_seed

from optimus_hf import OptimusForVAE, OptimusProcessor, VAETrainer, VAETrainingArguments
from optimus_hf.latent.wording import code_size

WORDING_TOKENS, LONGEST = 127, 24  # tokens; words in a training sentence
BLURRED = 0.4  # in use the decoder reads an edit's latent only roughly, so the editor must not always trust it


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("model", help="the output of train.sh")
    parser.add_argument("output_dir", type=Path, help="a run that stopped goes on from its last checkpoint")
    parser.add_argument("--steps", type=int, default=1200)
    args = parser.parse_args()
    set_seed(0)
    size = 2 * OptimusForVAE.config_class.from_pretrained(args.model).learned_size + code_size(WORDING_TOKENS)
    model = OptimusForVAE.from_pretrained(
        args.model, latent_size=size, wording_tokens=WORDING_TOKENS, ignore_mismatched_sizes=True
    )
    model.requires_grad_(False).editor.requires_grad_(True)
    model.regularizers[-1].share = BLURRED
    settings = VAETrainingArguments(
        str(args.output_dir),
        max_steps=args.steps,
        per_device_train_batch_size=16,
        new_weights_learning_rate=7e-4,
        warmup_steps=30,
        beta_schedule="constant",
        beta_max=model.config.beta,
        prior_components=0,
        show_reconstructions=0,
        logging_steps=50,
        save_steps=200,
        save_total_limit=1,
    )
    texts = [text for text in read_lines(args.corpus) if len(text.split()) <= LONGEST]
    trainer = VAETrainer(
        model, settings, train_dataset=texts, processing_class=OptimusProcessor.from_pretrained(args.model)
    )
    trainer.train(resume_from_checkpoint=any(args.output_dir.glob("checkpoint-*")))
    trainer.save_model()


if __name__ == "__main__":
    main()
