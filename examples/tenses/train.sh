#!/usr/bin/env bash
# Trains the model: train.sh TABLES OUTPUT_DIR [more flags]
set -euo pipefail

optimus-hf train "$1/train.txt" --eval-file "$1/valid.txt" --output-dir "$2" \
    --architecture cvae --embedding-size 32 --pairs any --no-header \
    --max-steps 12000 --beta-max 0.01 --weight-decay 0.05 --warmup-steps 0.1 \
    --eval-strategy steps --eval-steps 1000 --save-steps 1000 --save-total-limit 2 --load-best-model-at-end \
    --logging-steps 250 "${@:3}"
