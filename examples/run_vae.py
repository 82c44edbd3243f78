"""Fine-tune an Optimus VAE with `VAETrainer`, on a text file or a dataset from the Hub.

    python examples/run_vae.py --train_file sentences.txt --output_dir my-vae --num_train_epochs 1 --beta_max 0.1

It also runs under `torchrun` and `accelerate launch`.
"""

from dataclasses import dataclass, field
from pathlib import Path

from datasets import load_dataset
from transformers import HfArgumentParser, set_seed

from optimus_hf import OptimusForVAE, OptimusProcessor, VAETrainer, VAETrainingArguments, load_sentences


@dataclass
class ModelArguments:
    encoder: str = field(default="google-bert/bert-base-cased", metadata={"help": "The pretrained encoder."})
    decoder: str = field(default="openai-community/gpt2", metadata={"help": "The pretrained decoder."})
    latent_size: int = field(default=32, metadata={"help": "The length of a latent vector."})
    injection: str = field(default="both", metadata={"help": "memory, embedding or both."})


@dataclass
class DataArguments:
    train_file: str | None = field(default=None, metadata={"help": "Sentences, in any format that the commands read."})
    dataset_name: str | None = field(default=None, metadata={"help": "A Hub dataset, instead of a file."})
    text_column: str = field(default="text", metadata={"help": "The column of sentences."})
    validation_share: float = field(default=0.05, metadata={"help": "The share of rows held out for evaluation."})


def main() -> None:
    parser = HfArgumentParser((ModelArguments, DataArguments, VAETrainingArguments))
    model_args, data_args, training_args = parser.parse_args_into_dataclasses()
    if (data_args.train_file is None) == (data_args.dataset_name is None):
        parser.error("give either --train_file or --dataset_name")
    if not training_args.resume_from_checkpoint and any(Path(training_args.output_dir).glob("*")):
        parser.error(f"{training_args.output_dir} is not empty: choose another --output_dir")
    set_seed(training_args.seed)

    if data_args.train_file is None:
        dataset = load_dataset(data_args.dataset_name, split="train").select_columns(data_args.text_column)
        dataset = dataset.rename_columns({data_args.text_column: "text"})
        sentences = dataset.filter(lambda row: bool(row["text"] and row["text"].strip()))
        print(f"{len(sentences)} sentences; {len(dataset) - len(sentences)} empty rows left out")
    else:
        column = None if data_args.text_column == "text" else data_args.text_column
        sentences = load_sentences(data_args.train_file, text_column=column)
    splits = sentences.train_test_split(data_args.validation_share, seed=training_args.seed)

    names = model_args.encoder, model_args.decoder
    trainer = VAETrainer(
        model=OptimusForVAE.from_encoder_decoder_pretrained(
            *names, latent_size=model_args.latent_size, injection=model_args.injection
        ),
        args=training_args,
        train_dataset=splits["train"],
        eval_dataset=splits["test"],
        processing_class=OptimusProcessor.from_encoder_decoder_pretrained(*names),
    )
    trainer.train(resume_from_checkpoint=training_args.resume_from_checkpoint)
    trainer.save_model()
    trainer.save_state()
    metrics = trainer.evaluate()
    trainer.log_metrics("eval", metrics)
    trainer.save_metrics("eval", metrics)


if __name__ == "__main__":
    main()
