#!/usr/bin/env bash
# Pretrains a VAE from plain BERT, for the few-label study, in 95 minutes on one CPU core with bfloat16.
#
#   bert_on_cpu.sh WIKIPEDIA_FILE PROSE_FOLDER FOLDER [flags for optimus-hf train]
#
# The model is saved in FOLDER/bert-vae. Run the same line again to continue after any interruption.
set -euo pipefail

wikipedia=${1:?give the sentences of Wikipedia} prose=${2:?give the folder of prose} folder=${3:?give a folder to work in}

corpus() {
    cat "$wikipedia"
    # These five are kept for measuring. One is the only source of reviews, so the model reads none.
    for source in "$prose"/*.txt.gz; do
        case $(basename "$source" .txt.gz) in
            cebab_reviews | handbook | wikinews | wice | banking77) ;;
            *) gzip -dc "$source" | sed -n 1,1500p ;;
        esac
    done
}
text=$(set -e; corpus)
mkdir -p "$folder"
if [ ! -e "$folder/corpus.txt" ]; then
    printf '%s\n' "$text" >"$folder/corpus.txt"
elif [ "$text" != "$(cat "$folder/corpus.txt")" ]; then
    echo "error: $folder/corpus.txt holds other sentences. Choose another folder." >&2
    exit 2
fi

exec optimus-hf train "$folder/corpus.txt" --output-dir "$folder/bert-vae" --resume --recipe paper \
    --decoder distilbert/distilgpt2 --latent-size 768 --logvar-offset -2 --injection-initializer-range 0.002 --dropout 0 \
    --freeze-embeddings --sampled-softmax 2048 --max-length 64 --drop-long --per-device-train-batch-size 32 \
    --new-weights-learning-rate 5e-4 --warmup-steps 0.03 --beta-max 0.5 --prior-components 0 \
    --max-steps 1800 --save-steps 250 --save-total-limit 1 --logging-steps 25 "${@:4}"
