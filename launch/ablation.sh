#!/usr/bin/env bash
# The paper's ablation of upsampling, in the active Python. Trains its network with each of the four
# fusions, as `itmo-paper` is trained, and the best two again with another seed. Then scores all six
# and measures their spectra. Each run takes about half an hour of one core. Run it again to resume.
#   launch/ablation.sh TRAIN_DIR TEST_DIR [FLAG...]
# STEPS is each run's budget, and the results are in OUT or runs/ablation.
set -euo pipefail
train_dir=$1 test_dir=$2 flags=("${@:3}") runs=${OUT:-runs/ablation}
root=$(realpath "$(dirname "$0")/..")
export PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH}

main() { python -m gunet_jax.main --config="$root/configs/$1" "${@:2}"; }
train() { # FUSION SEED
  main itmo.py:paper-release --workdir="$runs/$1-$2" \
    --config.model.unet.fuse="$1" --config.seed="$2" --config.data.train_dir="$train_dir" \
    ${STEPS:+--config.steps=$STEPS --config.optimizer.decay_end=$STEPS} "${flags[@]}"
  trained+=("$runs/$1-$2")
}
trained=()
for fusion in guided transposed nearest bilinear; do train "$fusion" 0; done

# The held-out images of TRAIN_DIR choose the best two, so that the test images decide nothing.
best=$(
  python - "${trained[@]}" <<'END'
import csv, pathlib, sys

from gunet_jax.itmo.evaluation.conditions import RELEASE_CONDITIONS
from gunet_jax.metrics.scores import finite_mean

def score(run):
    rows = csv.DictReader((run / "summary/scores.csv").read_text().splitlines())
    own = (r for r in rows if r["method"] == run.name and r["scaling"] == "release")
    return finite_mean(float(r["pu21_psnr"]) for r in own if r["condition"] in (*RELEASE_CONDITIONS, "real"))

for run in sorted(map(pathlib.Path, sys.argv[1:]), key=score)[-2:]:
    print(run.name.removesuffix("-0"))
END
)
for fusion in $best; do train "$fusion" 1; done

models=$(IFS=, && echo "${trained[*]}")
main itmo.py:paper-release --mode=eval --workdir="$runs" --config.eval.shipped="${trained[0]}" \
  --config.eval.rivals="$models" --config.data.test_dir="$test_dir" --config.eval.table_2=False \
  --config.eval.longest_side=320
main spectral.py --workdir="$runs/spectral" --config.trained="$models" --config.seeds=0
