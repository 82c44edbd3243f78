"""Trains every saved model under the folder it is given. test_processes.py runs it alone and under torchrun."""

import sys
from pathlib import Path

from transformers import AutoModel, AutoProcessor

from optimus_hf import VAETrainer, VAETrainingArguments

root, processes = Path(sys.argv[1]), int(sys.argv[2])
sentences = (root / "sentences.txt").read_text().splitlines()
for folder in sorted(root.glob("start-*")):
    arguments = VAETrainingArguments(
        str(root / f"{processes}-{folder.name}"),
        max_steps=6,
        per_device_train_batch_size=8 // processes,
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
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=True,
        bf16=False,
    )
    assert arguments.world_size == processes
    model, processor = AutoModel.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
    trainer = VAETrainer(model, arguments, train_dataset=sentences, processing_class=processor)
    trainer.train()
    trainer.save_model()
    trainer.save_state()
