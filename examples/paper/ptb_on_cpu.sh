#!/usr/bin/env bash
# The paper's Penn Treebank row, cut to what two CPU cores train in two hours. docs/papers.md lists the departures.
#
#   ptb_on_cpu.sh TRAIN_FILE TEST_FILE FOLDER [flags]
set -euo pipefail

train=${1:?give the training sentences} test=${2:?give the held-out sentences} folder=${3:?give a folder to work in}

OMP_NUM_THREADS=1 python -m torch.distributed.run --nproc_per_node 2 --master_addr 127.0.0.1 --master_port "${PORT:-29500}" \
    "$(dirname "$0")/run_language_model.py" --train_file "$train" --test_file "$test" --output_dir "$folder" \
    --design '{"pooling": "mean", "logvar_offset": -2.0, "injection_initializer_range": 0.002, "dropout": 0.0}' \
    --encoder_layers 3 --decoder_tuning lora --lora_rank 32 --freeze_embeddings --sampled_softmax 4096 \
    --per_device_train_batch_size 16 --learning_rate 1e-4 --new_weights_learning_rate 1.2e-3 --warmup_steps 0.03 \
    --beta_zero_ratio 0.3 --beta_ramp_ratio 0.6 --save_steps 100 --prior_components 0 --nll_sentences 100 "${@:4}"
