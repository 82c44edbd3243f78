"""The paper's language modelling: a latent of 32, one epoch and one cycle of beta, on PTB, Yelp, Yahoo or SNLI.

python examples/paper/run_language_model.py --train_file ptb/train.txt --test_file ptb/test.txt --output_dir ptb-vae
"""

from dataclasses import dataclass
from typing import Any

from experiment import Experiment, flag, run, score

from optimus_hf import LatentSpace


@dataclass
class LanguageModel(Experiment):
    nll_sentences: int = flag(200, "How many of the test sentences get an importance-weighted NLL; 0 for none.")
    samples: int = flag(100, "Importance samples for each of those.")

    def __post_init__(self) -> None:
        if self.nll_sentences < 0 or self.samples < 1:
            raise SystemExit("error: --nll_sentences must be 0 or more, and --samples 1 or more.")


def measure(args: LanguageModel, space: LatentSpace, held_out: list[str]) -> dict[str, Any]:
    if not args.nll_sentences:
        return {}
    return {"subset": score(args, space, held_out[: args.nll_sentences], args.samples)}


if __name__ == "__main__":
    run(LanguageModel, measure, __doc__, kl_threshold=0.05, length_weighted_loss=False)
