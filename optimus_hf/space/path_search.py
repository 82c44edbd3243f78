"""The search for a gradual path: split its largest steps again and again, with sentences decoded near the line."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm.auto import trange

from .chains import cheapest_chain
from .word_distance import edit_distances, units_of

MAX_SENTENCES = 25  # a path of more steps repeats its sentences
RADIUS = 0.5  # no candidate's latent is farther from the line than this share of the line's length

_MIN_ROUNDS, _MAX_ROUNDS = 3, 16  # between these, there is a round for each sentence
_DRAWS = 32  # in a round
_ALONG = 0.3, 0.7  # where a draw lies between its two neighbours
_NOISE = 0.15, 0.45  # its length, over the distance between those
_BONUS = 3.0  # in nats, for a token that a neighbour has
# A round with too few new sentences widens the spread, which raises the noise and lowers the bonus.
_ENOUGH, _WIDEN, _MAX_SPREAD = 10, 1.6, 4.0
_POWER = 4  # a step costs its share of the whole edit distance to this power, so the largest counts most
_SHORTEST = 7  # the least that the whole distance counts as: a step of two words is small in any sentence
_FLUENCY = 0.07  # a sentence costs this, times its oddness less one
_REPEAT = 0.9  # the cost of leaving every step unused


@dataclass
class _Stop:
    text: str
    units: tuple[str, ...]
    fault: float = 0.0
    latent: Tensor | None = None  # from the encoder, once the stop is on the chain


@dataclass
class PathSearch:
    """
    Args:
        write: latents, each one's two neighbours, and a bonus for the tokens of those -> their sentences, with an
            empty string for one of no use.
        encode: sentences -> their latents.
        faults: sentences -> how badly each reads, on a scale like that of nats per token.
        generator: the source of its random choices.
        quiet: show no progress bar.
    """

    write: Callable[[Tensor, list[tuple[str, str]], float], list[str]]
    encode: Callable[[list[str]], Tensor]
    faults: Callable[[list[str]], Tensor]
    generator: torch.Generator
    quiet: bool

    def between(self, ends: list[str], latents: Tensor, steps: int) -> list[str]:
        """Up to `steps` different sentences, from one of the two `ends` to the other."""
        steps, letters = min(steps, MAX_SENTENCES), by_letters(ends)
        stops = [_Stop(text, units_of(text, letters), latent=z) for text, z in zip(ends, latents, strict=True)]
        distances = _extended(torch.zeros(0, 0), stops)
        seen, chain = {(), *(stop.units for stop in stops)}, [0, 1]
        spread, rounds = 1.0, min(max(steps, _MIN_ROUNDS), _MAX_ROUNDS)
        for _ in trange(rounds, desc="Searching", unit=" rounds", disable=self.quiet or None, leave=False):
            gaps = _gaps(chain, distances, _oddness(stops), self.generator)
            neighbours = [self._latents([stops[gap[side]] for gap in gaps]) for side in (0, 1)]
            drawn = _draw(neighbours[0], neighbours[1], latents, spread, self.generator)
            texts, new = [(stops[before].text, stops[after].text) for before, after in gaps], []
            for text in self.write(drawn, texts, _BONUS / spread**2):
                if (units := units_of(text, letters)) not in seen:
                    seen.add(units)
                    new.append(_Stop(text, units))
            spread = min(spread * _WIDEN, _MAX_SPREAD) if len(new) < _ENOUGH else max(spread / _WIDEN, 1.0)
            if new := _between_the_ends(new, stops, float(distances[0, 1])):
                for stop, fault in zip(new, self.faults([stop.text for stop in new]).tolist(), strict=True):
                    stop.fault = fault
                stops += new
                distances = _extended(distances, stops)
                chain = _choose(distances, _oddness(stops), steps)
        return [stops[number].text for number in chain]

    def _latents(self, stops: list[_Stop]) -> Tensor:
        """The latent that gave a sentence is at the edge of other sentences. Encoding it again finds its centre."""
        if unread := {stop.text: stop for stop in stops if stop.latent is None}:
            for stop, latent in zip(unread.values(), self.encode(list(unread)), strict=True):
                stop.latent = latent
        return torch.stack([stop.latent for stop in stops if stop.latent is not None])


def by_letters(ends: list[str]) -> bool:
    """Between single words, or in a script without spaces, steps are counted in letters."""
    return all(len(text.split()) == 1 for text in ends)


def _gaps(chain: list[int], distances: Tensor, oddness: Tensor, generator: torch.Generator) -> list[tuple[int, int]]:
    """The two neighbours of each draw. Half split a step, and half replace a stop, the costly ones most often."""
    gaps = [*pairwise(chain), *zip(chain, chain[2:], strict=False)]
    steps = _step_costs(distances)[chain[:-1], chain[1:]]
    stops = steps[:-1] + steps[1:] + _FLUENCY * oddness[chain[1:-1]]
    weights = torch.cat([steps / steps.sum(), stops / stops.sum()])
    return [gaps[number] for number in torch.multinomial(weights, _DRAWS, replacement=True, generator=generator)]


def _draw(before: Tensor, after: Tensor, ends: Tensor, spread: float, generator: torch.Generator) -> Tensor:
    """A noisy latent between each row of `before` and of `after`, within `RADIUS` of the line between `ends`."""
    along, noise = (torch.empty(len(before), 1).uniform_(*bounds, generator=generator) for bounds in (_ALONG, _NOISE))
    sizes = spread * noise * (after - before).norm(dim=1, keepdim=True)
    latents = before.lerp(after, along) + sizes * F.normalize(torch.randn(before.shape, generator=generator), dim=1)
    start, line = ends[0], ends[1] - ends[0]
    nearest = start + ((latents - start) @ line / line.square().sum().clamp_min(1e-12)).clamp(0, 1)[:, None] * line
    return nearest + (latents - nearest).renorm(2, 0, RADIUS * float(line.norm()))


def _between_the_ends(new: list[_Stop], stops: list[_Stop], whole: float) -> list[_Stop]:
    """Those that are at most one word farther from either end than the ends are from each other."""
    if not new:
        return []
    farthest = edit_distances([stop.units for stop in new], [stop.units for stop in stops[:2]]).amax(1)
    return [stop for stop, distance in zip(new, farthest, strict=True) if distance <= whole + 1]


def _extended(distances: Tensor, stops: list[_Stop]) -> Tensor:
    known, units = len(distances), [stop.units for stop in stops]
    rows = edit_distances(units[known:], units).float()
    return torch.cat([torch.cat([distances, rows[:, :known].T], 1), rows])


def _step_costs(distances: Tensor) -> Tensor:
    return (distances / distances[0, 1].clamp_min(_SHORTEST)) ** _POWER


def _oddness(stops: list[_Stop]) -> Tensor:
    """Like a perplexity, over that of the typical candidate. The ends, which are not chosen, get 1."""
    faults = torch.tensor([stop.fault for stop in stops[2:]])
    return torch.cat([torch.ones(2), (faults - faults.mean()).clamp(-10, 10).exp()])


def _choose(distances: Tensor, oddness: Tensor, steps: int) -> list[int]:
    """The chain with the smallest steps and the most fluent sentences. No step loses ground towards the far end."""
    from_start, to_end = distances[0, 2:], distances[1, 2:]
    progress = from_start - to_end + from_start / (2 * distances.max())  # the last term breaks ties
    order = torch.cat([torch.tensor([0]), 2 + progress.argsort(stable=True), torch.tensor([1])])
    costs = _step_costs(distances) + _FLUENCY * (oddness - 1)
    return order[cheapest_chain(costs[order][:, order], steps - 1, _REPEAT / (steps - 1))].tolist()
