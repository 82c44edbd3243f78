"""Runs the train command under Accelerate's FSDP on CPUs, where Accelerate by itself would leave the model whole."""

import sys

import torch
from accelerate import DistributedType, FullyShardedDataParallelPlugin
from accelerate.state import AcceleratorState
from torch.distributed.tensor import DTensor

from optimus_hf import VAETrainer
from optimus_hf.cli import main

build_state, step = AcceleratorState.__init__, VAETrainer.training_step


def build_sharding_state(self, *args, **kwargs):
    build_state(self, *args, **kwargs)
    if self.distributed_type == DistributedType.MULTI_CPU:
        self.distributed_type = DistributedType.FSDP
        self.fsdp_plugin = kwargs.get("fsdp_plugin") or FullyShardedDataParallelPlugin()


def checked_step(self, model, *args, **kwargs):
    loss = step(self, model, *args, **kwargs)
    assert torch.distributed.get_world_size() == 2
    assert all(isinstance(weights, DTensor) for weights in model.parameters())
    assert sum(weights.to_local().numel() for weights in model.parameters()) < 0.55 * model.num_parameters()
    return loss


AcceleratorState.__init__, VAETrainer.training_step = build_sharding_state, checked_step
sys.exit(main())
