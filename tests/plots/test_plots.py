import io

import numpy as np
import pytest
import torch

from optimus_hf import plot_kl_per_dimension, plot_latent_map, plot_training


def test_curves_hold_the_logged_values():
    history = [
        {"step": 1, "beta": 0.0, "kl": 9.0, "nll": 30.0},
        {"step": 2, "beta": 0.5, "kl": 4.0, "nll": 20.0},
        {"step": 2, "eval_kl": 5.0, "eval_reconstruction": 22.0, "eval_nll": 26.0},
    ]
    lines = [[line.get_xydata().tolist() for line in axis.lines] for axis in plot_training(history).axes]
    assert lines == [[[[1, 0], [2, 0.5]]], [[[1, 9], [2, 4]], [[2, 5]]], [[[1, 30], [2, 20]], [[2, 22]]]]


def test_dimensions_are_ranked_by_their_mean():
    [axis] = plot_kl_per_dimension(torch.tensor([[0.0, 4.0, 1.0], [1.0, 2.0, 1.0]]), kl_threshold=0.7).axes
    assert [bar.get_height() for bar in axis.patches] == [3, 1, 0.5]
    assert axis.lines[0].get_ydata()[0] == 0.7


@pytest.mark.parametrize("method", ["tsne", "pca"])
def test_a_points_colour_is_its_label(method):
    labels = torch.arange(60) % 2
    latents = torch.randn(60, 5, generator=torch.Generator().manual_seed(0)) + 30 * labels[:, None]
    figure = plot_latent_map(latents, labels, method)
    [points] = figure.axes[0].collections
    distances = np.linalg.norm(points.get_offsets() - points.get_offsets()[0], axis=1)
    assert len(np.unique(points.get_facecolors()[distances.argsort()[:30]], axis=0)) == 1
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["0", "1"]


def test_labels_stay_text_and_rare_ones_share_a_colour():
    odd = ["$\\nonsense{$", "_hidden", "<b>&"]
    labels = [*odd * 3, *map(str, range(12)), None]
    figure = plot_latent_map(torch.eye(len(labels)), labels, "pca")
    shown = [text.get_text() for text in figure.legends[0].get_texts()]
    assert set(odd) <= set(shown) and len(shown) == 10 and shown[-1] == "other or none"
    figure.savefig(picture := io.StringIO(), format="svg")
    assert "<b>" not in picture.getvalue()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot_training([{"step": 1, "loss": 2.0}]), "no KL"),
        (lambda: plot_training([{"kl": 2.0}]), "no KL by step"),
        (lambda: plot_kl_per_dimension(torch.zeros(0, 3)), "shape"),
        (lambda: plot_latent_map(torch.eye(2)), "3 to 20,000"),
        (lambda: plot_latent_map(torch.ones(5, 3)), "the same"),
        (lambda: plot_latent_map(torch.eye(4), "ab"), "2 labels for 4"),
        (lambda: plot_latent_map(torch.eye(4), method="umap"), "tsne, pca"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_labels_are_in_natural_order_and_long_ones_stay_apart():
    labels = ["10", "2", "x" * 200 + "a", "x" * 200 + "b"]
    shown = [text.get_text() for text in plot_latent_map(torch.eye(4), labels, "pca").legends[0].get_texts()]
    assert shown[:2] == ["2", "10"] and len(set(shown)) == 4
