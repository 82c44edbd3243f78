"""What test_hub.py runs against its mock Hub. The two halves are two processes, with no cache in common."""

import contextlib
import io
import json
import os
import sys
from pathlib import Path

from huggingface_hub import HfApi, ModelCard
from pages import ROOT, TUTORIAL, blocks, commands, notebook_code, tagged_blocks
from peft import LoraConfig, get_peft_model
from tiny import add_directions
from transformers import AutoModel, AutoProcessor, pipeline

from optimus_hf import LatentSpace, OptimusForVAE, OptimusProcessor, VAETrainer, VAETrainingArguments
from optimus_hf.cli import main
from optimus_hf.saving.sources import DEFAULT_MODEL, SHIPPED

SENTENCES = ["A dog sleeps by the river.", "Two girls sing.", "A pilot will dance on the beach."]
ADAPTER = {"target_modules": ["query"], "init_lora_weights": False}
BACKBONES = "maker/encoder", "maker/decoder"


def outputs(space):
    means = space.encode(SENTENCES)
    short = {"max_new_tokens": 6}
    return {"means": means.tolist(), "text": space.decode(means, **short) + space.sample(3, seed=0, **short)}


def command(*argv):
    with contextlib.redirect_stderr(io.StringIO()) as error:
        return main(argv), error.getvalue()


def push():
    model = OptimusForVAE.from_encoder_decoder_pretrained(*BACKBONES, latent_size=8)
    processor = OptimusProcessor.from_encoder_decoder_pretrained(*BACKBONES)
    settings = {"max_steps": 3, "decoder_tuning": "lora", "learning_rate": 1e-2, "save_strategy": "no"}
    arguments = VAETrainingArguments("by-trainer", push_to_hub=True, use_cpu=True, bf16=False, **settings)
    trainer = VAETrainer(model, arguments, train_dataset=SENTENCES, processing_class=processor)
    trainer.train()
    trainer.push_to_hub(license="mit", dataset_tags="maker/corpus")
    space = LatentSpace(model, processor)
    space.push_to_hub("me/whole", private=True)
    space.push_to_hub("delta", delta=True)
    space.push_to_hub("me/was-whole")
    space.push_to_hub("me/was-whole", delta=True)
    other = OptimusForVAE.from_encoder_decoder_pretrained(*BACKBONES, latent_size=8)
    other.config.training_run = {"metadata": {"license": "cc0-1.0", "language": ["de"]}}
    LatentSpace(other, processor).push_to_hub("me/sharded")
    HfApi().upload_file(path_or_fileobj=b"Mine.", path_in_repo="notes.txt", repo_id="me/sharded")
    other.push_to_hub("me/sharded", max_shard_size="20KB")
    model.push_to_hub("me/sharded", max_shard_size="100KB")
    processor.push_to_hub("me/in-parts")
    model.push_to_hub("me/in-parts", tags=["mine"])
    HfApi().upload_file(path_or_fileobj=b"My own words.", path_in_repo="README.md", repo_id="me/edited")
    space.push_to_hub("me/edited")
    arguments = VAETrainingArguments("edited", use_cpu=True, bf16=False)
    VAETrainer(model, arguments, processing_class=processor).push_to_hub()
    report = {"outputs": outputs(space), "other_kind": []}
    for part in (space, processor):
        try:
            part.push_to_hub("maker/decoder")
        except ValueError as error:
            report["other_kind"].append(str(error))

    Path("out").mkdir()
    Path("out/private.txt").write_text("\n".join(SENTENCES))
    train = "train", "out/private.txt", "--model", "me/delta", "--max-steps", "2", "--push-to-hub", "--save-delta"
    token = "--hub-token", os.environ["HF_TOKEN"]
    report["bad_token"] = command(*train, "--output-dir", "refused", "--hub-token", "hf_wrong")
    report["train"] = command(*train, "--output-dir", "out", "--hub-model-id", "me/by-command", *token)
    report["command_outputs"] = outputs(LatentSpace.from_pretrained("out"))

    included = OptimusForVAE.from_encoder_decoder_pretrained(*BACKBONES, learned_size=8, wording_tokens=48)
    add_directions(included)
    LatentSpace(included, processor).save_pretrained(f"package/{DEFAULT_MODEL}", delta=True, quantize=True)
    SHIPPED[DEFAULT_MODEL] = Path("package", DEFAULT_MODEL).absolute()
    for name in ("sentences.txt", "held-out.txt"):
        Path(name).write_text("\n".join(SENTENCES))
    report["tutorial"] = [follow(tag, code) for tag, code in tagged_blocks(TUTORIAL) if tag != "console"]
    space.save_pretrained("my-vae")
    report["sharing"] = [follow("python", code) for code in blocks(ROOT / "docs/guides/sharing.md", "python hub")]
    report["notebook"] = follow("python", notebook_code().replace("max_steps=40", "max_steps=2"))
    adapted = get_peft_model(OptimusForVAE.from_pretrained("me/whole"), LoraConfig(**ADAPTER))
    adapted.save_pretrained("adapter")
    for path in Path("adapter").glob("adapter_*"):
        HfApi().upload_file(path_or_fileobj=path, path_in_repo=path.name, repo_id="me/adapter")
    report["adapter_outputs"] = outputs(LatentSpace(adapted, processor))
    return report


def follow(tag, code):
    """What a block of the docs prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if tag.startswith("python"):
            exec(code, {})
        for argv in commands(code) if tag.startswith("sh") else ():
            status, error = command(*argv)
            assert status == 0, error
    return printed.getvalue()


def load():
    names = "by-trainer", "whole", "delta", "was-whole", "sharded", "in-parts", "edited", "by-command", "adapter"
    report = {name: outputs(LatentSpace.from_pretrained(f"me/{name}")) for name in names}
    report["auto"] = outputs(
        LatentSpace(AutoModel.from_pretrained("me/delta"), AutoProcessor.from_pretrained("me/delta"))
    )
    report["pipeline"] = pipeline("feature-extraction", "me/delta")(SENTENCES)
    report["snippet"] = follow("python", ModelCard.load("me/delta").text.split("```python")[1].split("```")[0])
    HfApi().repo_exists("all/cached")  # marks this point in the Hub's log
    LatentSpace.from_pretrained("me/delta")
    report["no_backbone"] = command("sample", "--model", "me/orphan")
    return report


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps({"push": push, "load": load}[sys.argv[1]]()))
