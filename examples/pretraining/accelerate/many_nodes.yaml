# Launch on every node, with --machine_rank R and --main_process_ip set to the address of node 0.
# num_processes counts the GPUs of all nodes. All nodes must see the same output folder.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 16
machine_rank: 0
main_process_port: 29500
rdzv_backend: static
same_network: true
mixed_precision: bf16
