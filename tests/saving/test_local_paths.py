import pytest

from optimus_hf.models.card import public_name
from optimus_hf.saving.local_paths import without_local_paths


@pytest.mark.parametrize(
    ("key", "local", "public"),
    [
        ("output_dir", "/home/ann/my runs/vae/", "vae"),
        ("output_dir", r"C:\Users\ann\vae", "vae"),
        ("output_dir", r"\\server\ann\runs\vae", "vae"),
        ("deepspeed", {"nvme_path": ["~ann/scratch", "file:///home/ann/x"]}, {"nvme_path": ["scratch", "x"]}),
        ("optim_args", "rank=4,cache=/home/ann/cache", "rank=4,cache=cache"),
        ("results", {"eval_/home/ann/dev.txt_loss": 1.0}, {"eval_dev.txt_loss": 1.0}),
        ("vocab_file", "/home/ann/vocab.json", None),
        ("_name_or_path", "../ann/bert", ""),
        ("backbones", {"encoder": {"name": r"D:\ann\bert"}}, {"encoder": {"name": ""}}),
    ],
)
def test_paths_are_cut(key, local, public):
    assert without_local_paths({key: local}) == {key: public}


def test_what_only_looks_like_a_path_is_kept():
    settings = {
        "id2label": {"0": "/Arts/Music"},
        "label2id": {"/Arts/Music": 0},
        "conditions": ["/past/"],
        "eos_token": "/s",
        "data": "prose and/or verse, from https://example.org/a/b and [here](/datasets/maker/corpus)",
        "backbones": {"encoder": {"name": "maker/bert", "revision": "abc"}},
    }
    assert without_local_paths(settings) == settings


def test_a_card_names_no_folder_of_another_system():
    assert public_name(r"C:\Users\ann\bert") == "bert"
