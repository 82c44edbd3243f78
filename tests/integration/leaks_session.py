"""What test_leaks.py runs against its mock Hub: every way of pushing, from folders that hold the user's own files."""

import contextlib
import io
import json
import os
import shutil
import sys
from pathlib import Path

from huggingface_hub import snapshot_download
from transformers import TrainerCallback

from optimus_hf import LatentSpace, OptimusForVAE, OptimusProcessor, VAETrainer, VAETrainingArguments
from optimus_hf.cli import main
from optimus_hf.tasks import LabelConditional, Responder, SentenceClassifier

SECRET = "for-my-eyes-only"
USER_FILES = (
    *(".env", "corpus.txt", "README.md", "my_config.json", "model-notes-of-mine.safetensors"),
    *("encoder_tokenizer/notes.txt", "runs/old/events.out.tfevents.1", "checkpoint-2/notes.txt"),
)
STRATEGIES = "end", "every_save", "checkpoint", "all_checkpoints"
SENTENCES = ["A dog sleeps by the river.", "Two girls sing.", "A pilot will dance on the beach.", "A baker eats."]
QUICK = {"max_steps": 2, "use_cpu": True, "bf16": False, "disable_tqdm": True}


def used_folder(name):
    folder = Path(name).absolute()
    for file in USER_FILES:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(SECRET)
    return str(folder)


def command(*argv):
    with contextlib.redirect_stderr(io.StringIO()) as error:
        if main(argv):
            raise ValueError(error.getvalue())


def run(backbones, token):
    def new_trainer(folder, callbacks=None, **settings):
        model = OptimusForVAE.from_encoder_decoder_pretrained(*backbones, latent_size=8)
        settings = {**QUICK, "prior_components": 0, "show_reconstructions": 0, "hub_token": token, **settings}
        data = {"train_dataset": SENTENCES, "eval_dataset": SENTENCES, "processing_class": processor}
        return VAETrainer(model, VAETrainingArguments(folder, **settings), callbacks=callbacks, **data)

    def pushed(name, **options):
        return {"push_to_hub": True, "repo_id": f"me/{name}", "token": token, **options}

    report = {}
    processor = OptimusProcessor.from_encoder_decoder_pretrained(*backbones)
    processor.tokenizer.init_kwargs["vocab_file"] = f"{backbones[1]}/vocab.json"  # as some tokenizers record
    during = {"push_to_hub": True, "save_steps": 1, "hub_always_push": True, "decoder_tuning": "lora"}
    for strategy in STRATEGIES:
        folder = used_folder(strategy)
        settings = {**during, "hub_strategy": strategy, "run_name": f"run in {folder}", "logging_steps": 1}
        if strategy == "checkpoint":
            settings |= {"report_to": "tensorboard", "eval_strategy": "steps", "load_best_model_at_end": True}
        trainer = new_trainer(folder, **settings)
        trainer.train()
        trainer.save_state()
        trainer.save_model()

    downloaded = Path(snapshot_download("me/all_checkpoints", allow_patterns="checkpoint-1/*"), "checkpoint-1")
    resumed = new_trainer(str(Path("resumed").absolute()), decoder_tuning="lora", logging_steps=1, save_strategy="no")
    resumed.train(str(downloaded))
    report["losses"] = [each.state.log_history[1]["loss"] for each in (trainer, resumed)]
    corpus = f"{used_folder('data')}/corpus.txt"
    resumed.push_to_hub(blocking=False, dataset=corpus, finetuned_from=backbones[0]).result()
    card = Path("resumed/README.md")
    card.write_text(card.read_text() + f"My own words, on {corpus}\n")
    resumed.save_model()
    resumed.hub_model_id = "me/edited"
    resumed.push_to_hub()

    space = LatentSpace(resumed.model, processor)
    space.push_to_hub("me/space", token=token)
    space.save_pretrained("delta", delta=True)
    report["means"] = [
        each.encode(SENTENCES).tolist()
        for each in (space, LatentSpace.from_pretrained("delta"), LatentSpace.from_pretrained("me/space"))
    ]
    space = LatentSpace.from_pretrained("me/space", token=token, cache_dir=str(Path("cache").absolute()))
    space.push_to_hub("me/again", token=token)
    space = LatentSpace.from_pretrained(Path("delta").absolute())
    classifier = SentenceClassifier.from_pretrained(Path("delta").absolute()).model
    labelled = LabelConditional.fit(SENTENCES, ["a", "b"] * 2, space)
    parts = {"model": space.model, "config": space.model.config, "processor": processor, "classifier": classifier}
    for name, part in {**parts, "labels": labelled}.items():
        part.push_to_hub(f"me/{name}", token=token)
    for name, part in parts.items():
        part.save_pretrained(used_folder(f"saved-{name}"), **pushed(f"saved-{name}"))
    dialogue = {**QUICK, "push_to_hub": True, "hub_token": token, "save_strategy": "steps", "save_steps": 2}
    Responder.fit(SENTENCES, SENTENCES[::-1], model=space, output_dir=used_folder("dialogue"), **dialogue)
    Path("sentences.txt").write_text("\n".join(SENTENCES))
    train = "train", os.path.abspath("sentences.txt"), "--model", os.path.abspath("delta"), "--max-steps", "2"
    train += "--push-to-hub", "--hub-token", token, "--overwrite"
    shutil.rmtree(Path(used_folder("command"), "checkpoint-2"))  # the command refuses a stranger's checkpoint
    command(*train, "--output-dir", os.path.abspath("command"), "--hub-strategy", "every_save", "--save-steps", "1")

    class GoPublic(TrainerCallback):
        """As if the repository had been made public during the run."""

        def on_train_begin(self, *args, **kwargs):
            late.hub_model_id = "me/public"

    private = {"hub_model_id": "me/public", "hub_private_repo": True}
    late = new_trainer("late", [GoPublic()], hub_private_repo=True, **during)
    late.train()
    refusals = {
        **{
            name: lambda part=part: part.push_to_hub("me/public", private=True, token=token)
            for name, part in {**parts, "space": space, "labels": labelled}.items()
        },
        "save_pretrained": lambda: space.model.save_pretrained("saved", **pushed("public", private=True)),
        "trainer": lambda: new_trainer("refused", push_to_hub=True, **private),
        "trainer.push_to_hub": lambda: new_trainer("refused", **private).push_to_hub(),
        "private=": lambda: new_trainer("refused", push_to_hub=True, hub_model_id="me/public").push_to_hub(
            private=True
        ),
        "command": lambda: command(*train, "--output-dir", "public", "--hub-private-repo", "true"),
    }
    report["refusals"] = dict.fromkeys(refusals, "")
    for name, attempt in refusals.items():
        try:
            attempt()
        except ValueError as error:
            report["refusals"][name] = str(error)
    for _ in range(2):
        processor.push_to_hub("me/private", private=True, token=token)
    return report


if __name__ == "__main__":
    # Taken out of the environment, so that a push that drops the token it was given is refused.
    Path("report.json").write_text(json.dumps(run(sys.argv[1:], os.environ.pop("HF_TOKEN"))))
