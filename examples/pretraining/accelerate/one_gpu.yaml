compute_environment: LOCAL_MACHINE
distributed_type: "NO"
num_machines: 1
num_processes: 1
gpu_ids: "0"  # or the Trainer would spread each batch over all the GPUs it sees
mixed_precision: bf16
