#!/usr/bin/env bash
# The second run, from the first one's export: train_long.sh CORPUS MODEL OUTPUT_DIR [more flags]
set -euo pipefail

optimus-hf train "$1" --model "$2" --output-dir "$3" --max-length 48 --drop-long \
    --encoder-tuning lora --decoder-tuning lora --lora-rank 20 --lora-alpha 40 \
    --num-train-epochs 1 --per-device-train-batch-size 32 --sampled-softmax 8192 \
    --new-weights-learning-rate 4e-4 --warmup-steps 50 --lr-scheduler-type linear \
    --beta-schedule constant --beta-max 0.01 --prior-components 0 \
    --logging-steps 100 --save-steps 500 --save-total-limit 2 "${@:4}"
