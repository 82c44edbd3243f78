"""Trains a VAE's decoder alone, which leaves every vector as it is."""

import argparse
from pathlib import Path

from corpora import read_lines
from transformers import set_seed

from optimus_hf import OptimusForVAE, OptimusProcessor, VAETrainer, VAETrainingArguments


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("model", help="the output of train.sh")
    parser.add_argument("output_dir", type=Path, help="a run that stopped goes on from its last checkpoint")
    parser.add_argument("--steps", type=int, default=1100)
    args = parser.parse_args()
    set_seed(1)
    model = OptimusForVAE.from_pretrained(args.model)
    model.posterior_head.requires_grad_(False)
    settings = VAETrainingArguments(
        str(args.output_dir),
        seed=1,
        max_steps=args.steps,
        per_device_train_batch_size=32,
        encoder_tuning="frozen",
        decoder_tuning="lora",
        lora_rank=16,
        sampled_softmax=4096,
        new_weights_learning_rate=2e-4,
        warmup_steps=30,
        beta_schedule="constant",
        beta_max=model.config.beta,
        prior_components=0,
        show_reconstructions=0,
        logging_steps=50,
        save_steps=250,
        save_total_limit=1,
    )
    processor = OptimusProcessor.from_pretrained(args.model)
    trainer = VAETrainer(model, settings, train_dataset=read_lines(args.corpus), processing_class=processor)
    trainer.train(resume_from_checkpoint=any(args.output_dir.glob("checkpoint-*")))
    trainer.save_model()


if __name__ == "__main__":
    main()
