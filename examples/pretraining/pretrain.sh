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
#   ACCUMULATION    batches in a step (default: 1)
#   LAUNCH          with several processes, flags for accelerate launch (default: many_gpus.yaml)
set -euo pipefail

source=${1:?give the documents: a Hub dataset id, a file or a folder} folder=${2:?give a folder to work in}
processes=${PROCESSES:-1} batch=${BATCH:-16} accumulation=${ACCUMULATION:-1}
step=$((processes * batch * accumulation))
if [ "$processes" = 1 ]; then
    # Accelerate's launcher would kill one process 5 seconds after a signal, before its checkpoint is saved.
    gpus=${CUDA_VISIBLE_DEVICES-0}
    launcher=(env "CUDA_VISIBLE_DEVICES=${gpus%%,*}" optimus-hf)
else
    # shellcheck disable=SC2206  # LAUNCH is a list of flags
    launcher=(accelerate launch --config_file "$(dirname "$0")/accelerate/many_gpus.yaml" --num_processes "$processes"
        ${LAUNCH:-} -m optimus_hf)
fi

if [ ! -e "$folder/sentences/sentences-00000.txt" ]; then
    optimus-hf split "$source" --output-dir "$folder/sentences" ${DATASET_CONFIG:+--dataset-config "$DATASET_CONFIG"}
fi
sentences=$(cat "$folder"/sentences/*.txt | wc -l)

exec "${launcher[@]}" train "$folder/sentences" --streaming --output-dir "$folder/model" --resume \
    --recipe paper --beta-cycles 10 --kl-threshold 1 --length-weighted-loss false --max-length 256 \
    --per-device-train-batch-size "$batch" --gradient-accumulation-steps "$accumulation" \
    --max-steps $(((sentences + step - 1) / step)) --save-steps 2000 --save-total-limit 2 --logging-steps 100 "${@:3}"
