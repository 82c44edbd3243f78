"""Where our time goes in one job of the speed benchmark, by torch operator.

python -m benchmarks.speed.operators snli/train.txt decode
"""

import argparse
import time
from collections.abc import Mapping
from typing import Any

from torch.profiler import ProfilerActivity, profile

from optimus_hf import OptimusProcessor, get_recipe
from optimus_hf.data.loading import read_rows

from ..redraw.speed import TITLES
from .worker import work
from .workloads import workloads

_PRODUCTS = {"aten::mm", "aten::addmm", "aten::addmm_", "aten::bmm", "mkldnn::_linear_pointwise"}
_SHOWN = 6


class ProfiledTurn:
    """Stands in for `Turns`: one turn to warm up, and one under the profiler."""

    def __init__(self, task: dict[str, Any]) -> None:
        self.task, self.turn, self.profiler = task, 0, profile(activities=[ProfilerActivity.CPU])

    def next(self) -> bool:
        self.turn += 1
        if self.turn == 2:
            self.profiler.start()
            self.start = time.perf_counter()
        if self.turn == 3:
            self.seconds = time.perf_counter() - self.start
            self.profiler.stop()
        return self.turn < 3

    def finish(self, _: Mapping[str, Any]) -> None:
        shares = {event.key: event.self_cpu_time_total / 1e6 / self.seconds for event in self.profiler.key_averages()}
        print(f"{sum(shares.pop(name, 0) for name in _PRODUCTS):6.1%} matrix products")
        for name in sorted(shares, key=shares.__getitem__, reverse=True)[:_SHOWN]:
            print(f"{shares[name]:6.1%} {name}")


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks.speed.operators", description=__doc__)
    parser.add_argument("file", help="training sentences")
    parser.add_argument("job", choices=TITLES)
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    args = parser.parse_args()
    paper = get_recipe("paper")
    backbones = paper.encoder, paper.decoder
    processor = OptimusProcessor.from_encoder_decoder_pretrained(*backbones)
    task = workloads([row.text for row in read_rows(args.file)], processor, scale=1)[args.job]
    task |= {"job": args.job, "backbones": backbones, "device": "cpu", "baseline": False, "dtype": args.dtype}
    work(ProfiledTurn(task))


if __name__ == "__main__":
    main()
