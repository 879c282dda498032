#!/usr/bin/env bash
# Trains on all of this machine's GPUs, or on its CPU if it has none. Run it again to resume.
#   launch/train.sh itmo:paper --config.data.train_dir=DIR [FLAG...]
# CUDA_VISIBLE_DEVICES picks the GPUs, among which the batch size must divide.
set -euo pipefail
experiment=${1:?name an experiment, such as itmo:release or refsr} here=$PWD
source "$(dirname "$0")/setup.sh" "$(nvidia-smi -L &>/dev/null && echo cuda12)"
name=${experiment%%:*}
config=$PWD/configs/$name.py${experiment#"$name"}
cd "$here"
exec python -m gunet_jax.main --config="$config" "${@:2}"
