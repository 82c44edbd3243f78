#!/usr/bin/env bash
# Pretrains as the Optimus paper did: one pass over sentences of at most 64 words, ten cycles of beta, free bits of 1.
#
#   pretrain.sh SOURCE FOLDER [flags for optimus-hf train]
#
# SOURCE holds documents: a Hub dataset id, a file, a folder or a glob. The model is saved in FOLDER/model.
# Run the same line again to continue after any interruption.
#
#   DATASET_CONFIG  the Hub dataset's configuration, such as 20231101.en
#   PROCESSES       the number of GPUs, over all nodes (default: 1)
#   BATCH           sentences on each (default: 16)
#   LAUNCH          flags for accelerate launch (default: one GPU, or many_gpus.yaml for more)
set -euo pipefail

source=${1:?give the documents: a Hub dataset id, a file or a folder} folder=${2:?give a folder to work in}
processes=${PROCESSES:-1} batch=${BATCH:-16}
config=$(dirname "$0")/accelerate/$([ "$processes" = 1 ] && echo one_gpu || echo many_gpus).yaml
read -ra launch <<<"${LAUNCH:-}"

if [ ! -e "$folder/sentences/sentences-00000.txt" ]; then
    rm -rf "$folder"/sentences/.splitting-*  # what a killed split left
    optimus-hf split "$source" --output-dir "$folder/sentences" ${DATASET_CONFIG:+--dataset-config "$DATASET_CONFIG"}
fi
sentences=$(cat "$folder"/sentences/*.txt | wc -l)

exec accelerate launch --config_file "$config" --num_processes "$processes" ${launch[@]+"${launch[@]}"} \
    -m optimus_hf train "$folder/sentences" --streaming --output-dir "$folder/model" --resume \
    --recipe paper --beta-cycles 10 --kl-threshold 1 --length-weighted-loss false --max-length 256 \
    --per-device-train-batch-size "$batch" --max-steps $(((sentences + batch * processes - 1) / (batch * processes))) \
    --save-steps 2000 --save-total-limit 2 --logging-steps 100 "${@:3}"
