"""The cheapest way through a set of candidates."""

import torch
from torch import Tensor


def cheapest_chain(step_costs: Tensor, most_steps: int, unused_cost: float) -> list[int]:
    """Rising numbers from the first candidate to the last, by dynamic programming.

    Args:
        step_costs: `[n, n]`, the cost of going from the row's candidate to the column's.
        most_steps: the chain has at most this many steps, so one candidate more.
        unused_cost: the cost of each step that it leaves unused.
    """
    backwards = torch.ones_like(step_costs, dtype=torch.bool).tril()
    step_costs = step_costs.masked_fill(backwards, torch.inf)
    costs = step_costs.new_full((len(step_costs),), torch.inf)
    costs[0] = 0
    totals, origins = [], []
    for unused in reversed(range(most_steps)):
        costs, origin = (costs[:, None] + step_costs).min(0)
        totals.append(costs[-1] + unused * unused_cost)
        origins.append(origin)
    chain = [len(step_costs) - 1]
    for origin in reversed(origins[: int(torch.stack(totals).argmin()) + 1]):
        chain.append(int(origin[chain[-1]]))
    return chain[::-1]
