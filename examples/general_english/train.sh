#!/usr/bin/env bash
# Trains the VAE: train.sh CORPUS MODEL OUTPUT_DIR [more flags, such as --resume]
set -euo pipefail

optimus-hf train "$1" --model "$2" --output-dir "$3" --max-length 56 --drop-long \
    --encoder-tuning lora --decoder-tuning lora --lora-rank 24 --lora-alpha 40 \
    --max-steps 2000 --per-device-train-batch-size 32 --sampled-softmax 6144 \
    --new-weights-learning-rate 3e-4 --warmup-steps 40 --lr-scheduler-type linear \
    --beta-schedule constant --beta-max 0.003 --prior-components 0 \
    --logging-steps 50 --save-steps 250 --save-total-limit 2 "${@:4}"
