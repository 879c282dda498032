#!/usr/bin/env bash
# The tests of what runs on the device, then the GPU benchmarks, within ten minutes.
# Uses the Python that is active, which needs jax[cuda12] and pytest; results go to OUT or runs/gpu.
set -uo pipefail
cd "$(dirname "$0")/.."
out=${OUT:-runs/gpu} status=0
mkdir -p "$out"
# PyTorch needs its share of the GPU's memory.
export JAX_PLATFORMS=${JAX_PLATFORMS:-cuda} XLA_PYTHON_CLIENT_PREALLOCATE=false

benchmark() { # SECONDS NAME VARIANT FLAG...
  timeout "$1" python -m gunet_jax.main --config="configs/itmo.py:$3" --mode=benchmark \
    --workdir="$out/$2" --config.benchmark.seconds=1 "${@:4}" || status=1
}
timeout 150 python -m pytest -q tests/test_models.py tests/test_expander.py | tee "$out/tests.txt" ||
  status=1
benchmark 220 paper paper --config.benchmark.parts=inference,train --config.benchmark.sizes=1920x1080
benchmark 40 release release --config.benchmark.parts=inference --config.benchmark.sizes=1920x1080
benchmark 170 peers paper --config.benchmark.parts=peers
exit $status
