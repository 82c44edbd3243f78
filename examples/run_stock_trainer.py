"""Fine-tune a saved text VAE with transformers' own `Trainer`: `BetaScheduleCallback` is all it needs.

python examples/run_stock_trainer.py --model my-vae --train_file sentences.txt --output_dir tuned --target_kl 60
"""

from dataclasses import dataclass, field
from pathlib import Path

from transformers import AutoModel, AutoProcessor, HfArgumentParser, Trainer, TrainingArguments

from optimus_hf import BetaScheduleCallback, load_sentences


@dataclass
class ScriptArguments:
    model: str = field(metadata={"help": "A trained text VAE: a folder or a Hub id."})
    train_file: str = field(metadata={"help": "Sentences, in any format that the commands read."})
    target_kl: float = field(metadata={"help": "The KL to steer to, in nats per sentence."})


def main() -> None:
    parser = HfArgumentParser((ScriptArguments, TrainingArguments))
    script_args, training_args = parser.parse_args_into_dataclasses()
    if training_args.push_to_hub or training_args.hub_token:
        parser.error("The stock Trainer would publish its folder and --hub_token. Call model.push_to_hub afterwards.")
    if any(Path(training_args.output_dir).glob("*")):
        parser.error(f"{training_args.output_dir} is not empty: choose another --output_dir")

    sentences = load_sentences(script_args.train_file)["text"][:]
    processor = AutoProcessor.from_pretrained(script_args.model)
    processor.count_tokens(sentences, check=True)  # an overlong line stops the script now, and not mid-run
    trainer = Trainer(
        model=AutoModel.from_pretrained(script_args.model),
        args=training_args,
        train_dataset=sentences,
        data_collator=lambda batch: processor(batch, return_tensors="pt"),
        processing_class=processor,
        callbacks=[BetaScheduleCallback(beta_schedule="learned", target_kl=script_args.target_kl)],
    )
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    main()
