#!/usr/bin/env bash
# Three of the paper's comparisons on small backbones: the injection, the KL threshold, and an autoencoder beside a VAE.
#
#   studies.sh TRAIN_FILE TEST_FILE FOLDER [flags for every run]
#
# Each run gets a folder of its own in FOLDER. The same line continues after an interruption.
#
#   STUDIES  which to run (default: injection threshold interpolation)
set -euo pipefail

train=${1:?give the training sentences} test=${2:?give the held-out sentences} folder=${3:?give a folder to work in}
extra=("${@:4}")

one() { # script, study, folder, the row's name, flags
    python "$(dirname "$0")/run_$1.py" --train_file "$train" --test_file "$test" --test_sentences 1000 \
        --encoder sentence-transformers/all-MiniLM-L6-v2 --decoder distilbert/distilgpt2 \
        --design '{"pooling": "mean", "logvar_offset": -2.0, "initializer_range": 0.05, "injection_initializer_range": 0.002, "dropout": 0.0}' \
        --decoder_tuning lora --freeze_embeddings --new_weights_learning_rate 7e-4 --warmup_steps 0.05 --sampled_softmax 4096 \
        --per_device_train_batch_size 16 --max_steps 600 --logging_steps 20 --prior_components 0 \
        --study "$2" --output_dir "$folder/$2-$3" --name "$4" "${@:5}" "${extra[@]}"
}

for study in ${STUDIES:-injection threshold interpolation}; do
    case $study in
    injection)
        for way in memory embedding both; do
            one language_model injection $way $way --injection $way --beta_max 0 --nll_sentences 0
        done
        ;;
    threshold)
        for threshold in 0.05 0.25 0.5 1; do
            one language_model threshold $threshold "λ $threshold" --kl_threshold $threshold --nll_sentences 100 --samples 20
        done
        one language_model threshold none "no latent" --injection none --nll_sentences 100
        ;;
    interpolation)
        one latent_editing interpolation autoencoder autoencoder --beta_max 0 --sample_posterior false
        one latent_editing interpolation vae VAE
        ;;
    *)
        echo "Unknown study '$study'. The studies are injection, threshold and interpolation." >&2
        exit 2
        ;;
    esac
done
