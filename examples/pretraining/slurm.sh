#!/usr/bin/env bash
# sbatch slurm.sh SOURCE FOLDER [flags], from this folder. FOLDER must be on a disk that all nodes share.
# Split the documents first, with `optimus-hf split SOURCE --output-dir FOLDER/sentences`: that needs no GPU.
#
#SBATCH --job-name=optimus
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=32
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
set -euo pipefail

if [ ! -e "${2:?give the source and a folder}/sentences/sentences-00000.txt" ]; then
    echo "First run: optimus-hf split $1 --output-dir $2/sentences" >&2
    exit 2
fi
# SIGTERM comes five minutes before the time limit, and the run saves and stops. Submit it again to continue.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=280  # the launcher would wait only 30 seconds for the checkpoint
export PROCESSES=$((SLURM_NNODES * SLURM_GPUS_ON_NODE))
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
export LAUNCH="--config_file accelerate/many_nodes.yaml --num_machines $SLURM_NNODES --main_process_ip $first"
LAUNCH+=" --main_process_port ${MASTER_PORT:-29500}"

# shellcheck disable=SC2016  # each node fills in its own number
srun bash -c 'LAUNCH="$LAUNCH --machine_rank $SLURM_NODEID" exec ./pretrain.sh "$@"' pretrain "$@"
