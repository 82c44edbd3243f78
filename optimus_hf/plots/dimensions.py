"""How the KL is shared among the latent's dimensions."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..checks import check_number
from ..latent.vectors import as_tensor


def plot_kl_per_dimension(kl: Any, kl_threshold: float = 0.0) -> Figure:
    """The mean KL of each dimension, largest first, from `space.posterior(sentences).kl()` or its mean over rows."""
    check_number("kl_threshold", kl_threshold, 0)
    values = as_tensor(kl, "kl").detach().cpu().double()
    if values.ndim > 2 or not values.numel():
        raise ValueError(f"kl has shape {list(values.shape)}. Pass [sentences, latent] or [latent].")
    values = values.reshape(-1, values.shape[-1]).mean(0).sort(descending=True).values
    figure = Figure(figsize=(7, 4), layout="constrained")
    axis = figure.subplots()
    axis.bar(range(1, len(values) + 1), values.tolist(), width=0.8 if len(values) <= 64 else 1.0)
    if kl_threshold:
        axis.axhline(kl_threshold, color="black", linestyle="--", label=f"KL threshold, {kl_threshold:g}")
        axis.legend()
    axis.set(xlabel="latent dimensions, by rank", ylabel="mean KL (nats)", xlim=(0.4, len(values) + 0.6))
    axis.set_title(f"KL per dimension: {values.sum():.3g} nats a sentence in all")
    axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
