#!/usr/bin/env bash
# The paper's Table 2 and its ablation of upsampling: trains the comparison networks at small,
# stated budgets, then scores everything. Resumable. About an hour on two cores.
#   launch/table2.sh TRAIN_DIR TEST_DIR [EXPANDNET.npz]
# STEPS is the ablation's budget, and BIG_STEPS that of the two large networks.
set -euo pipefail
train_dir=$(realpath "$1") test_dir=$(realpath "$2") expandnet=${3:+$(realpath "$3")}
source "$(dirname "$0")/setup.sh" ""
steps=${STEPS:-600} big_steps=${BIG_STEPS:-100} runs=runs/table2
rivals=itmo-paper,$expandnet

train() { # NAME STEPS FLAG...
  python -m gunet_jax.main --config=configs/itmo.py:paper-release --workdir="$runs/$1" \
    --config.data.train_dir="$train_dir" --config.steps="$2" --config.optimizer.decay_end="$2" \
    --config.optimizer.warmup_steps=20 --config.report.validation_views=8 \
    --config.report.validation_size=64 --config.eval.longest_side=64 "${@:3}"
  rivals+=,$runs/$1
}
for fuse in guided transposed nearest bilinear; do
  train "$fuse" "$steps" --config.model.unet.fuse="$fuse"
done
for name in hdrcnn colornet; do
  train "$name" "$big_steps" --config.model.name="$name" --config.batch_size=2 \
    --config.optimizer.name=adam --config.optimizer.learning_rate=2e-4
done

python -m gunet_jax.main --config=configs/itmo.py --mode=eval --workdir="$runs" \
  --config.data.test_dir="$test_dir" --config.eval.longest_side="${SIDE:-320}" \
  --config.eval.rivals="$rivals,lan,aky,mas,bnt,kov,huo,rem"
python -m gunet_jax.main --config=configs/spectral.py --workdir="$runs/spectral" \
  --config.trained="itmo,$rivals"
