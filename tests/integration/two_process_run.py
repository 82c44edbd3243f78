"""Trains every saved model under the folder it is given. test_processes.py runs it alone and as two processes."""

import sys
from pathlib import Path

import torch
from transformers import AutoModel, AutoProcessor

from optimus_hf import DiagonalGaussian, VAETrainer, VAETrainingArguments, load_sentences
from optimus_hf.data.collator import TextCollator

root, processes = Path(sys.argv[1]), int(sys.argv[2])
sentences = (root / "sentences.txt").read_text().splitlines()
for folder in sorted(root.glob("start-*")):
    # An epoch's last batch leaves the second process some rows, or none.
    data = sentences[:30] if "mean" in folder.name else sentences[:27]
    if "stream" in folder.name:
        data = load_sentences(root / "sentences.txt", streaming=True).shuffle(0)
    accumulation = 2 if "accumulated" in folder.name else 1
    arguments = VAETrainingArguments(
        str(root / f"{processes}-{folder.name}"),
        max_steps=6,
        per_device_train_batch_size=8 // processes // accumulation,
        per_device_eval_batch_size=4,
        gradient_accumulation_steps=accumulation,
        optim="sgd",
        learning_rate=0.01,
        beta_schedule="learned",
        target_kl=0.2,
        sample_posterior=False,
        decoder_tuning="lora" if "lora" in folder.name else "full",
        gradient_checkpointing=True,
        ddp_find_unused_parameters=False,
        logging_steps=2,
        prior_components=0,
        save_strategy="steps" if "lora" in folder.name else "no",
        save_steps=5,
        disable_tqdm=True,
        use_cpu=True,
        bf16=False,
    )
    assert arguments.world_size == processes
    model, processor = AutoModel.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
    trainer = VAETrainer(model, arguments, train_dataset=data, processing_class=processor)
    trainer.train()
    trainer.save_model()
    if "lora" in folder.name:  # inside the second epoch
        trainer.accelerator.wait_for_everyone()
        again = VAETrainer(AutoModel.from_pretrained(folder), arguments, train_dataset=data, processing_class=processor)
        again.train(f"{arguments.output_dir}/checkpoint-5")
        torch.testing.assert_close(dict(again.model.state_dict()), dict(model.state_dict()), atol=1e-7, rtol=0)
    if "stream" in folder.name:
        trainer.evaluate(data)
        # With a collator of the user's, each process scores a share. Without noise, their mean has one right value.
        DiagonalGaussian.sample = lambda posterior, generator=None: posterior.mean
        shared = VAETrainer(model, arguments, TextCollator(processor)).evaluate(sentences[:9])["eval_loss"]
        assert abs(shared - model(**processor(sentences[:9], return_tensors="pt")).loss) < 1e-3
    trainer.save_state()
