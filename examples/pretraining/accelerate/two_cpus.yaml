# Two processes on a machine with no GPU, for trying a set-up. `accelerate launch --cpu` would start only one.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
mixed_precision: "no"
