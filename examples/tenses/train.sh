#!/usr/bin/env bash
# Trains the model that is measured, and from it the one that is included: train.sh TABLES OUTPUT_DIR [more flags]
set -euo pipefail

shared=(--pairs any --no-header --per-device-train-batch-size 128 --weight-decay 0.05
    --beta-schedule constant --beta-max 0.005 --warmup-steps 0.05 --save-steps 1000 --save-total-limit 1 --logging-steps 250)

optimus-hf train "$1/train.txt" --model english-verbs --output-dir "$2/held-out" "${shared[@]}" \
    --eval-file "$1/valid.txt" --max-steps 6000 --learning-rate 2e-3 "${@:3}"
optimus-hf train "$1/all.txt" --model "$2/held-out" --output-dir "$2/all" "${shared[@]}" \
    --max-steps 2500 --learning-rate 7e-4 "${@:3}"
