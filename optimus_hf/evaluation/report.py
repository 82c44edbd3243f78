"""`evaluate_vae`: one report for any text VAE."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from accelerate import PartialState
from torch import Tensor
from tqdm.auto import tqdm

from ..checks import check_flag, check_integer, check_seed
from ..latent.posterior import Posterior, joined
from ..models.forms import cased_like
from ..models.inputs import Inputs
from ..space.runner import Runner
from .collapse import MIN_GAIN, describe_collapse, latent_gains
from .estimates import mean_of, perplexity_of
from .likelihood import estimate_likelihoods
from .sharing import evaluation_space
from .usage import ActiveUnits, pointwise_information

logger = logging.getLogger(__name__)

DEFAULT_SAMPLES = 10
MAX_IMPORTANCE_SAMPLES = 1_000_000
# Mutual information compares every pair of sentences. The paper's test sets have this many.
MAX_INFORMATION_SENTENCES = 10_000
_CHUNK = 512  # sentences whose latents are held at once
WITHOUT_WORDING = "_without_wording"  # ends the names of the figures of the learned part alone
NEED_A_POSTERIOR = (
    *("kl", "negative_elbo", "nll", "mutual_information"),
    *("perplexity_per_word", "perplexity_per_token", "perplexity_optimus", "elbo_perplexity_per_word"),
)
_NO_POSTERIOR = "This model gives a sentence one code and no posterior, so it has no KL and no bound on likelihood."


def evaluate_vae(
    model: Any,
    processor: Any,
    sentences: Iterable[str],
    *,
    samples: int = DEFAULT_SAMPLES,
    batch_size: int = 64,
    seed: int = 0,
    condition: Any = None,
    distributed: bool = False,
) -> dict[str, Any]:
    """Likelihood, use of the latent and reconstruction, as the dict that `optimus-hf evaluate --json` prints.

    A collapsed model also gets a logged warning that says what to change. A sentence too long for the model raises a
    `ValueError` before any work: none is ever cut.

    Here `nll` is the importance-weighted estimate of −log p(x). What training logs call `nll` is `reconstruction`.

    Args:
        model, processor: a text VAE and its processor.
        sentences: held-out text.
        samples: importance samples for each sentence. The time grows in step; the paper uses 100.
        batch_size: affects speed and memory, and not the metrics.
        seed: for the sampling noise.
        condition: for a CVAE, the form of all the words, or of each.
        distributed: share the work among the processes of `torchrun` or `accelerate launch`. Every one must make this
            call, with the same weights and all the sentences, and each gets the full report.
    """
    check_flag("distributed", distributed)
    run = evaluation_space(model, processor, batch_size, distributed)._run
    inputs = run.inputs(sentences, condition)
    report = measure(run, inputs, samples, seed, not distributed or PartialState().is_local_main_process)
    processor._warn_of_unknown_words(inputs.texts, "these sentences")
    if not model.config.sample_posterior and not model.config.deterministic:
        logger.warning(
            "This model was trained without noise (sample_posterior=False). Its likelihoods and mutual information "
            "use a variance that the decoder never saw: judge it by bleu, exact_match and latent_gain."
        )
    if report["collapsed"]:
        kl = math.inf if report["kl"] is None else report["kl"]
        logger.warning(describe_collapse(report["latent_gain"], kl, report["active_units"], model.config))
    return report


@torch.no_grad()
def measure(run: Runner, inputs: Inputs, samples: int, seed: int, progress: bool = True) -> dict[str, Any]:
    """The report, without the warning."""
    from .bleu import CorpusBleu  # evaluate and datasets take seconds to import, and training can do without them

    check_integer("samples", samples, 1, MAX_IMPORTANCE_SAMPLES)
    check_seed(seed)
    texts = inputs.texts
    if not texts:
        raise ValueError("There are no sentences to evaluate. Pass at least one.")
    run.processor.count_tokens(texts, check=True)
    config = run.model.config
    if config.deterministic or not config.reads_latent:
        samples = 1  # all would be alike

    generator = torch.Generator().manual_seed(seed)
    endings = ("", WITHOUT_WORDING) if config._has_wording else ("",)
    bleus = {ending: CorpusBleu(letters=bool(config.conditions)) for ending in endings}
    active = ActiveUnits(config.learned_size)
    columns: dict[str, Tensor] = defaultdict(lambda: torch.empty(len(texts), dtype=torch.float64))
    kept: list[Posterior] = []
    # In random order, the first sentences are a fair subset and neighbours are unrelated, even in a sorted file.
    order = torch.randperm(len(texts), generator=generator).tolist()
    with tqdm(total=len(texts) * samples, desc="Evaluating", unit=" samples", leave=False, disable=not progress) as bar:
        for start in range(0, len(texts), _CHUNK):
            chunk = inputs.take(order[start : start + _CHUNK])
            chunk_columns, posterior, decoded = _measure_chunk(run, chunk, samples, generator, bar)
            for name, values in chunk_columns.items():
                columns[name][start : start + _CHUNK] = values
            if start < MAX_INFORMATION_SENTENCES:
                kept.append(posterior[: MAX_INFORMATION_SENTENCES - start])
            active.add(posterior.mean)
            for ending, bleu in bleus.items():
                bleu.add_batch(predictions=decoded[ending], references=chunk.texts)

    nll, negative_elbo = columns["nll"], columns["reconstruction"] + columns["kl"]
    report: dict[str, Any] = {
        "sentences": len(texts),
        "samples": samples,
        **mean_of("reconstruction", columns["reconstruction"]),
        **mean_of("kl", columns["kl"]),
        **mean_of("negative_elbo", negative_elbo),
        **mean_of("nll", nll),
        **perplexity_of("perplexity_per_word", nll, columns["words"] + 1),
        **perplexity_of("perplexity_per_token", nll, columns["tokens"] + 1),
        **perplexity_of("perplexity_optimus", nll, columns["tokens"] + 2),
        **perplexity_of("elbo_perplexity_per_word", negative_elbo, columns["words"] + 1),
        **mean_of("mutual_information", pointwise_information(joined(kept), generator)),
        "mutual_information_sentences": min(len(texts), MAX_INFORMATION_SENTENCES),
        "mutual_information_ceiling": math.log(min(len(texts), MAX_INFORMATION_SENTENCES)),
        "active_units": active.count(),
        "latent_size": config.latent_size,
        "learned_size": config.learned_size,
        **bleus[""].compute(),
        **mean_of("exact_match", columns["exact_match"]),
        **mean_of("latent_gain", columns["latent_gain"]),
        "collapsed": config.reads_latent and bool(columns["latent_gain"].mean() < MIN_GAIN),
    }
    if WITHOUT_WORDING in bleus:
        figures = {name: value for name, value in bleus[WITHOUT_WORDING].compute().items() if name != "bleu_signature"}
        report |= {name.replace("bleu", f"bleu{WITHOUT_WORDING}"): value for name, value in figures.items()}
        report |= mean_of(f"exact_match{WITHOUT_WORDING}", columns[f"exact_match{WITHOUT_WORDING}"])
    if config.deterministic:
        report |= dict.fromkeys(f"{name}{end}" for name in NEED_A_POSTERIOR for end in ("", "_stderr"))
        report["left_out"] = {"figures": list(NEED_A_POSTERIOR), "reason": _NO_POSTERIOR}
    return report


def _measure_chunk(
    run: Runner, chunk: Inputs, samples: int, generator: torch.Generator, bar: tqdm
) -> tuple[dict[str, Tensor], Posterior, dict[str, list[str]]]:
    """A value of each figure for each sentence, then the learned posteriors, and the reconstructions by ending."""
    whole, texts = run.posterior(chunk), chunk.texts
    posterior = whole.learned
    reconstruction, nll = estimate_likelihoods(run, chunk, posterior, samples, generator, bar.update)
    # A batch lasts as long as its longest sentence.
    by_length = sorted(range(len(chunk)), key=lambda row: (len(texts[row]), texts[row]))
    latents = {"": whole.mean} | ({WITHOUT_WORDING: run.blank(whole.mean)} if run.model.config._has_wording else {})
    decoded = {}
    for ending, z in latents.items():
        written = run.decode_near(chunk.take(by_length), z[by_length])
        written = [written[place] for place in torch.tensor(by_length).argsort()]
        decoded[ending] = list(map(cased_like, written, texts)) if chunk.conditions else written
    columns = {
        "reconstruction": reconstruction,
        "nll": nll,
        "kl": run.model.kl(posterior.map(Tensor.double), generator).sum(1),
        "latent_gain": latent_gains(run, chunk, posterior, generator),
        **{f"exact_match{end}": torch.tensor(list(map(str.__eq__, rows, texts))) for end, rows in decoded.items()},
        "words": torch.tensor([len(text.split()) for text in texts]),
        "tokens": torch.tensor([len(ids) - 2 for ids in run.processor(texts, padding=False)["labels"]]),
    }
    return columns, posterior, decoded
