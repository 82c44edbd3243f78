"""Peak memory and CPU time of `encode --file`, `vary --file` and a late resume, on an input and on ten times as much.

    python -m benchmarks.scale snli/train.txt > scale.json

It also compares the evaluation of two processes with that of one. Each figure is from a command in a fresh process.
The model is tiny and barely trained, so that it hides nothing of what the commands themselves hold. It needs Linux,
takes about four minutes of one core, and prints JSON.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

BACKBONES = {"encoder": "sentence-transformers/all-MiniLM-L6-v2", "decoder": "distilbert/distilgpt2"}
WIDTH, LATENT, BATCH, STEPS = 16, 768, 16, 2
VOCABULARY = 1000  # with GPT-2's own, a training step's peak would go by the length of its batch's sentences
MODEL = f"a random BERT and GPT-2 of one layer and width {WIDTH}, with {VOCABULARY:,} tokens and a latent of {LATENT}"
# At ten times these rows, the vectors, the rows or the stream would each take over 100 MB if they were held.
ROWS = {"resume": 40_000, "encode": 4_000, "vary": 1_000}
NOTE = 15_000  # characters, in a column that `vary` carries along with each text
EVALUATED = 300

Cost = dict[str, float]


def save_backbones(folder: Path, sentences: list[str]) -> None:
    from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoTokenizer

    for (role, name), auto in zip(BACKBONES.items(), (AutoModel, AutoModelForCausalLM), strict=True):
        tokenizer = AutoTokenizer.from_pretrained(name).train_new_from_iterator(
            sentences, VOCABULARY, show_progress=False
        )
        config = AutoConfig.from_pretrained(name)
        config.update({"hidden_size": WIDTH, "intermediate_size": WIDTH, "vocab_size": len(tokenizer)})
        config.update({"num_hidden_layers": 1, "num_attention_heads": 1})
        config.update({key: getattr(tokenizer, key) for key in ("bos_token_id", "eos_token_id", "pad_token_id")})
        auto.from_config(config).save_pretrained(folder / role)
        tokenizer.save_pretrained(folder / role)


def run(*arguments: Any, launcher: Iterable[str] = ()) -> tuple[str, Cost]:
    """What the command prints, and what it costs."""
    command = [sys.executable, *launcher, "-m", "optimus_hf", *map(str, arguments)]
    with TemporaryFile("w+") as log, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read()[-3000:]}")
    cost = {"cpu_seconds": usage.ru_utime + usage.ru_stime, "peak_megabytes": usage.ru_maxrss * 1024 / 1e6}
    print(arguments[0], cost, file=sys.stderr)
    return printed, cost


def numbered(sentences: list[str], rows: int) -> Iterator[str]:
    return (f"{number} {text}" for number, text in enumerate(islice(cycle(sentences), rows)))


def write(file: Path, lines: Iterable[str]) -> Path:
    with file.open("w", encoding="utf-8") as stream:
        stream.writelines(f"{line}\n" for line in lines)
    return file


def train(folder: Path, sentences: list[str], rows: int, name: str, steps: int) -> Cost:
    flags = f"--recipe paper --latent-size {LATENT} --per-device-train-batch-size {BATCH} --prior-components 0"
    flags += f" --streaming --resume --use-cpu --bf16 false --max-steps {steps} --save-steps {steps}"
    stream = write(folder / "stream.txt", numbered(sentences, max(rows, ROWS["resume"])))
    backbones = "--encoder", folder / "encoder", "--decoder", folder / "decoder"
    return run("train", stream, "--output-dir", folder / name, *backbones, *flags.split())[1]


def resume(folder: Path, sentences: list[str], rows: int) -> Cost:
    """The first run's checkpoint is made to say that it has read `rows`. The run then takes two more steps."""
    step = max(rows // BATCH, STEPS)
    checkpoint = shutil.copytree(folder / f"model/checkpoint-{STEPS}", folder / f"resumed-{rows}/checkpoint-{step}")
    state = checkpoint / "trainer_state.json"
    state.write_text(json.dumps(json.loads(state.read_text()) | {"global_step": step}))
    return train(folder, sentences, rows, checkpoint.parent.name, step + STEPS)


def encode(folder: Path, sentences: list[str], rows: int) -> Cost:
    file = write(folder / "sentences.txt", numbered(sentences, rows))
    return run("encode", "--file", file, "--output", folder / "latents.npy", "--overwrite", *model_in(folder))[1]


def vary(folder: Path, sentences: list[str], rows: int) -> Cost:
    records = ({"text": text, "note": text.ljust(NOTE, "x")} for text in numbered(sentences, rows))
    file = write(folder / "rows.jsonl", map(json.dumps, records))
    flags = "-n 1 --strength 0.5 --no-refine --max-new-tokens 1 --seed 0 --overwrite"
    return run("vary", "--file", file, "--output", folder / "varied.jsonl", *flags.split(), *model_in(folder))[1]


def model_in(folder: Path) -> list[Any]:
    return ["--model", folder / "model", "--device", "cpu"]


def growth(job: Callable[[int], Cost], rows: int) -> dict[str, Any]:
    start_up, small, large = ({"rows": count, **job(count)} for count in (1, rows, 10 * rows))
    ratios = {
        "memory_ratio": large["peak_megabytes"] / small["peak_megabytes"],
        "time_ratio": large["cpu_seconds"] / small["cpu_seconds"],
    }
    return {"start_up": start_up, "small": small, "large": large, **ratios}


def compare_processes(folder: Path, sentences: list[str]) -> dict[str, Any]:
    file = write(folder / "held_out.txt", sentences[:EVALUATED])
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = f"-m torch.distributed.run --nproc_per_node 2 --master_addr 127.0.0.1 --master_port {port}"
    command = "evaluate", file, "--samples", 2, "--json", *model_in(folder)
    one, two = (json.loads(run(*command, launcher=launcher)[0]) for launcher in ((), torchrun.split()))
    differences = [abs(two[name] - value) for name, value in one.items() if isinstance(value, int | float)]
    return {"sentences": one["sentences"], "figures": len(differences), "largest_difference": max(differences)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="one sentence a line; they are numbered and repeated")
    sentences = parser.parse_args().file.read_text(encoding="utf-8").splitlines()
    os.environ["OMP_NUM_THREADS"] = "1"
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # A child's peak counts its parent's memory, so this process imports no torch.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(save_backbones, folder, list(numbered(sentences, 5000))).result()
        train(folder, sentences, 0, "model", STEPS)
        jobs = {
            job.__name__: growth(partial(job, folder, sentences), ROWS[job.__name__]) for job in (resume, encode, vary)
        }
        evaluation = compare_processes(folder, sentences)
    versions = {name: version(name) for name in ("torch", "transformers", "datasets")}
    print(json.dumps({"model": MODEL, "versions": versions, "jobs": jobs, "two_processes": evaluation}, indent=1))


if __name__ == "__main__":
    main()
