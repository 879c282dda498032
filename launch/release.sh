#!/usr/bin/env bash
# Trains a shipped model in the active Python, and leaves <VARIANT>.safetensors in OUT or runs/.
#   launch/release.sh release|paper-release TRAIN_DIR [FLAG...]
# On a GPU, raise the budget: STEPS=60000 launch/release.sh release DIR --config.batch_size=64
# To go on from an earlier result on a new machine, add --config.init_from=FILE.
set -euo pipefail
variant=$1 train_dir=$(realpath "$2")
cd "$(dirname "$0")/.."
python -m gunet_jax.main --config="configs/itmo.py:$variant" --config.data.train_dir="$train_dir" \
  ${STEPS:+--config.steps=$STEPS --config.optimizer.decay_end=$STEPS} "${@:3}"
cp "runs/itmo-$variant/weights.safetensors" "${OUT:-runs}/$variant.safetensors"
