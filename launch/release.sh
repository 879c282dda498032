#!/usr/bin/env bash
# Trains a shipped model in the active Python, and leaves <MODEL>.safetensors in OUT or runs/.
#   launch/release.sh release|paper-release|lighting|refsr|refsr-x2 TRAIN_DIR [FLAG...]
# The first three make `itmo`, `itmo-paper` and `itmo-lighting`.
# With --workdir=DIR, a first stage is in DIR/first-stage.
# On a GPU, raise the budget: STEPS=60000 launch/release.sh release DIR --config.batch_size=64
# To go on from an earlier result on a new machine, add --config.init_from=FILE.
set -euo pipefail
model=$1 train_dir=$(realpath "$2") root=$(realpath "$(dirname "$0")/..") workdir='' flags=()
shift 2
while (($#)); do
  case $1 in
    --workdir=* | -workdir=*) workdir=${1#*=} ;;
    --workdir | -workdir) workdir=$2 && shift ;;
    *) flags+=("$1") ;;
  esac
  shift
done
export PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH}

train() { # CONFIG VARIANT WORKDIR FLAG...
  local folder=${3:-$root/runs/$1-$2}
  python -m gunet_jax.main --config="$root/configs/$1.py:$2" --workdir="$folder" \
    --config.data.train_dir="$train_dir" \
    ${STEPS:+--config.steps=$STEPS --config.optimizer.decay_end=$STEPS} "${@:4}" "${flags[@]}"
  weights=$folder/weights.safetensors
}
in_two_stages() { # CONFIG FIRST_VARIANT SECOND_VARIANT
  if [[ ${flags[*]} == *init_from* ]]; then
    train "$1" "$3" "$workdir"
  else
    train "$1" "$2" "${workdir:+$workdir/first-stage}"
    train "$1" "$3" "$workdir" --config.init_from="${weights#"$PWD"/}"
  fi
}
case $model in
  release | paper-release | lighting) train itmo "$model" "$workdir" ;;
  refsr) in_two_stages refsr release-single release ;;
  refsr-x2) in_two_stages refsr release-single+x2 release+x2 ;;
  *) echo "no model $model; choose release, paper-release, lighting, refsr or refsr-x2" >&2 && exit 2 ;;
esac
mkdir -p "${OUT:=$root/runs}"
cp "$weights" "$OUT/$model.safetensors"
