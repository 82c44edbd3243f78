"""Two ways to draw a latent for a label. Both work on the CPU, and take their chances from torch's global state."""

import warnings

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, softplus
from tqdm.auto import trange

ROWS_PER_COMPONENT = 8
SPREAD = 0.85  # of the standard deviation around a component: nearer the centres, latents decode more fluently

GAN_STEPS = 3000
_GAN_BATCH = 128
_GAN_HIDDEN = 256
_GAN_NOISE = 64


class LabelPrior(nn.Module):
    """For each label a mixture of Gaussians at its k-means centres. One covariance for all keeps many labels small."""

    counts: Tensor  # [components], how many sentences each stands for
    owners: Tensor  # [components], the label of each
    means: Tensor  # [components, latent]
    scale: Tensor  # [latent, latent], the Cholesky factor of the covariance

    def __init__(self, counts: Tensor, owners: Tensor, means: Tensor, scale: Tensor) -> None:
        super().__init__()
        for name, value in {"counts": counts, "owners": owners, "means": means, "scale": scale}.items():
            self.register_buffer(name, value.contiguous())

    @classmethod
    def fit(cls, latents: Tensor, targets: Tensor) -> "LabelPrior":
        counts, owners, means, residuals = [], [], [], []
        for label in targets.unique().tolist():
            points = latents[targets == label]
            centres, nearest = _cluster(points)
            counts.append(nearest.bincount(minlength=len(centres)).float())
            owners.append(torch.full((len(centres),), label))
            means.append(centres)
            residuals.append(points - centres[nearest])
        spread = torch.cat(residuals).double()
        covariance = spread.T @ spread / len(spread)
        ridge = 1e-6 * (1 + covariance.diagonal().mean()) * torch.eye(len(covariance))
        scale = SPREAD * torch.linalg.cholesky(covariance + ridge).float()
        return cls(torch.cat(counts), torch.cat(owners), torch.cat(means), scale)

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "LabelPrior":
        return cls(**tensors)

    def sample(self, label: int, n: int, generator: torch.Generator | None = None) -> Tensor:
        chosen = torch.multinomial(self.counts * (self.owners == label), n, replacement=True, generator=generator)
        return self.means[chosen] + torch.randn(n, len(self.scale), generator=generator) @ self.scale.T


class LabelGAN(nn.Module):
    """The generator G(ε, y) of a conditional GAN on standardised latents (Li et al. 2020, appendix C.2.1)."""

    centre: Tensor  # [latent]
    scale: Tensor  # []

    def __init__(self, labels: int, latent_size: int, hidden: int = _GAN_HIDDEN, noise: int = _GAN_NOISE) -> None:
        super().__init__()
        self.network = _ConditionalMLP(noise, labels, hidden, latent_size)
        self.register_buffer("centre", torch.zeros(latent_size))
        self.register_buffer("scale", torch.ones(()))

    @classmethod
    def fit(cls, latents: Tensor, targets: Tensor, quiet: bool = False) -> "LabelGAN":
        """Train with the non-saturating loss, and keep a running average of the generator's weights."""
        labels, latent_size = int(targets.max()) + 1, latents.shape[1]
        hidden = min(_GAN_HIDDEN, 4 * latent_size)
        gan, kept = (cls(labels, latent_size, hidden, min(_GAN_NOISE, latent_size)) for _ in range(2))
        kept.centre.copy_(latents.mean(0))
        kept.scale.copy_((latents - kept.centre).std().clamp(min=1e-6))
        real = (latents - kept.centre) / kept.scale
        critic = _ConditionalMLP(latent_size, labels, hidden, 1)
        optimizers = [torch.optim.Adam(each.parameters(), 1e-3, (0.5, 0.99), fused=True) for each in (critic, gan)]
        shares = 1 / targets.bincount()[targets]  # every label is drawn equally often

        def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
            optimizer.zero_grad()
            loss.backward(inputs=optimizer.param_groups[0]["params"])
            optimizer.step()

        with torch.enable_grad():
            for step in trange(GAN_STEPS, desc="Training the GAN", disable=quiet):
                rows = torch.multinomial(shares, _GAN_BATCH, replacement=True)
                asked = targets[rows]
                fake = gan._generate(asked)
                errors = softplus(-critic(real[rows], asked)) + softplus(critic(fake.detach(), asked))
                descend(optimizers[0], errors.mean())
                descend(optimizers[1], softplus(-critic(fake, asked)).mean())
                for average, weight in zip(kept.parameters(), gan.parameters(), strict=True):
                    average.data.lerp_(weight.data, max(1 / (step + 1), 10 / GAN_STEPS))
        return kept

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "LabelGAN":
        labels, (hidden, noise) = len(tensors["network.label.weight"].T), tensors["network.first.weight"].shape
        with torch.device("meta"):
            gan = cls(labels, len(tensors["centre"]), hidden, noise)
        gan.load_state_dict(tensors, assign=True)
        return gan

    @torch.no_grad()
    def sample(self, label: int, n: int, generator: torch.Generator | None = None) -> Tensor:
        return self.centre + self.scale * self._generate(torch.full((n,), label), generator)

    def _generate(self, targets: Tensor, generator: torch.Generator | None = None) -> Tensor:
        return self.network(torch.randn(len(targets), self.network.first.in_features, generator=generator), targets)


class _ConditionalMLP(nn.Module):
    def __init__(self, inputs: int, labels: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, hidden)
        self.label = nn.Linear(labels, hidden, bias=False)
        self.rest = nn.Sequential(
            nn.LeakyReLU(0.2), nn.Linear(hidden, hidden), nn.LeakyReLU(0.2), nn.Linear(hidden, outputs)
        )

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        return self.rest(self.first(inputs) + self.label(one_hot(targets, self.label.in_features).float()))


GENERATORS: dict[str, type[LabelPrior] | type[LabelGAN]] = {"prior": LabelPrior, "gan": LabelGAN}


def _cluster(points: Tensor) -> tuple[Tensor, Tensor]:
    """The centres, and each point's nearest."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    components, seed = max(1, len(points) // ROWS_PER_COMPONENT), int(torch.randint(2**31, ()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # repeated sentences leave components empty
        found = KMeans(components, init="random", n_init=1, max_iter=20, random_state=seed).fit(points.numpy())
    return torch.from_numpy(found.cluster_centers_), torch.from_numpy(found.labels_).long()
