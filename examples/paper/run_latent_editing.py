"""The paper's SNLI recipe: a latent of 768 and a length-weighted loss. It ends in interpolations and analogies.

python examples/paper/run_latent_editing.py --train_file snli/train.txt --test_file snli/valid.txt --output_dir snli-vae
"""

from dataclasses import dataclass
from typing import Any

from experiment import Experiment, flag, run

from optimus_hf import LatentSpace, evaluate_latent_space

PATHS = (
    ("A man is playing a guitar.", "Two children swim in a lake."),
    ("A dog sleeps.", "An old woman is selling fruit at a busy market."),
)
ANALOGIES = (
    ("A man is running.", "Two men are running.", "A girl is reading a book."),
    ("A boy sits on a bench.", "A boy sits on a bench in the park.", "A woman plays the violin."),
)


@dataclass
class LatentEditing(Experiment):
    latent_size: int = flag(768, "The length of a latent vector.")
    critic: str = flag("openai-community/gpt2", "The language model that judges the fluency of midpoints.")
    trials: int = flag(200, "How many midpoints, and how many analogies, are scored.")

    def __post_init__(self) -> None:
        if self.trials < 4:
            raise SystemExit("error: --trials must be 4 or more.")


def measure(args: LatentEditing, space: LatentSpace, held_out: list[str]) -> dict[str, Any]:
    paths = [{"ends": ends, "path": space.interpolate(*ends, method="linear")} for ends in PATHS]
    analogies = [{"given": given, "answer": space.analogy(*given, refine=False)} for given in ANALOGIES]
    for each in paths:
        print("{} -> {}".format(*each["ends"]), *each["path"], sep="\n  ")
    for each in analogies:
        print("{} -> {}\n  {} -> {}".format(*each["given"], each["answer"]))
    probes = evaluate_latent_space(space.model, space.processor, held_out, trials=args.trials, critic=args.critic)
    return {"probes": probes, "interpolations": paths, "analogies": analogies}


if __name__ == "__main__":
    # The released SNLI models have beta 0, 0.5 and 1. Their threshold is not documented, so it is the recipe's.
    run(LatentEditing, measure, __doc__, max_steps=31_250, beta_max=0.5)
