"""The tests of on_a_device.py, on the pretend accelerator. pytest collects this file only when it is named."""

import os

import pytest
from on_a_device import *  # noqa: F403
from pretend import DEVICE

from optimus_hf import LatentSpace


@pytest.fixture
def device():
    return DEVICE


@pytest.fixture(scope="session")
def trained():
    return os.environ["OPTIMUS_HF_TRAINED"]


@pytest.fixture(scope="session")
def space(trained):
    return LatentSpace.from_pretrained(trained, device="cpu")
