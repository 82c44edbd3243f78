#!/usr/bin/env bash
# Trains the model: train.sh CORPUS OUTPUT_DIR [more flags, such as --resume]
set -euo pipefail

# Larger kernel caches than the command's own make bfloat16 quicker on a CPU, for several GB of memory.
export ONEDNN_PRIMITIVE_CACHE_CAPACITY=8192 LRU_CACHE_CAPACITY=8192

optimus-hf train "$1" --output-dir "$2" --max-length 48 --drop-long \
    --latent-size 384 --injection memory --memory-slots 2 \
    --encoder-tuning lora --decoder-tuning lora --lora-rank 32 --lora-alpha 32 \
    --max-steps 8400 --per-device-train-batch-size 32 --sampled-softmax 8192 \
    --new-weights-learning-rate 8e-4 --warmup-steps 50 \
    --lr-scheduler-type warmup_stable_decay --lr-scheduler-kwargs '{"num_decay_steps": 6400, "decay_type": "1-sqrt"}' \
    --beta-max 0.02 \
    --logging-steps 100 --save-steps 500 --save-total-limit 2 "${@:3}"
