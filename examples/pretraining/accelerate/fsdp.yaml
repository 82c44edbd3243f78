# Shards the weights and the optimiser over the GPUs, for backbones that do not fit one.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_machines: 1
num_processes: 8
mixed_precision: bf16
fsdp_config:
  fsdp_version: 2
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true
  fsdp_state_dict_type: FULL_STATE_DICT  # with any other, the Trainer saves no model
  fsdp_cpu_ram_efficient_loading: false  # every process builds the whole model, and checks it, before sharding
