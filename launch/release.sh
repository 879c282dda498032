#!/usr/bin/env bash
# Trains a shipped model in the active Python, and leaves <MODEL>.safetensors in OUT or runs/.
#   launch/release.sh release|paper-release|refsr TRAIN_DIR [FLAG...]
# The first two make `itmo` and `itmo-paper`.
# On a GPU, raise the budget: STEPS=60000 launch/release.sh release DIR --config.batch_size=64
# To go on from an earlier result on a new machine, add --config.init_from=FILE.
set -euo pipefail
model=$1 train_dir=$(realpath "$2") flags=("${@:3}")
cd "$(dirname "$0")/.."

train() { # CONFIG VARIANT FLAG...
  python -m gunet_jax.main --config="configs/$1.py:$2" --config.data.train_dir="$train_dir" \
    ${STEPS:+--config.steps=$STEPS --config.optimizer.decay_end=$STEPS} "${@:3}" "${flags[@]}"
  weights=runs/$1-$2/weights.safetensors
}
in_two_stages() { # CONFIG FIRST_VARIANT
  if [[ ${flags[*]} == *init_from* ]]; then
    train "$1" release
  else
    train "$@"
    train "$1" release --config.init_from="$weights"
  fi
}
case $model in
  release) in_two_stages itmo release-small ;;
  paper-release) train itmo "$model" ;;
  refsr) in_two_stages refsr release-single ;;
  *) echo "no model $model; choose release, paper-release or refsr" >&2 && exit 2 ;;
esac
cp "$weights" "${OUT:-runs}/$model.safetensors"
