#!/usr/bin/env bash
# Installs the project away from the checkout, and uses it as a user would: from a git URL with the
# newest releases, and from a wheel through the notebook, in an environment like Colab's.
# NEWEST_PYTHON and COLAB_PYTHON name the two interpreters.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..") away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT
export JAX_PLATFORMS=cpu PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1
export JAX_COMPILATION_CACHE_DIR=$away/cache
unset PYTHONPATH
mkdir "$away/source" "$away/work"
cp -r "$root"/{gunet_jax,configs,.gitignore,LICENSE,README.md,*.toml,*.cfg,*.txt} "$away/source"
cd "$away/source"
git init --quiet && git add . && git -c user.name=check -c user.email= commit --quiet -m check
cd "$away/work"
cp "$root/gunet_jax/zoo/photos/rocket.jpg" sharp.jpg

enter() { # NAME PYTHON
  "$2" -m venv "$away/$1"
  source "$away/$1/bin/activate"
}
install() { pip install --no-compile "$@"; }
main() { python -m gunet_jax.main --config=configs/itmo.py:smoke "$@" >>tables.md 2>log || { cat log && exit 1; }; }

enter newest "${NEWEST_PYTHON:-python3}"
install "gunet-jax[video] @ git+file://$away/source"
if PIP_QUIET=0 pip freeze | grep -iE '^(torch|tensorflow)'; then exit 1; fi
python -c "from PIL import Image; Image.open('sharp.jpg').reduce(4).save('small.jpg')"
gunet expand sharp.jpg small.jpg -o hdr/
gunet upscale small.jpg --ref sharp.jpg -o big.png
gunet score hdr/small.exr hdr/small.exr
gunet spectrum small.jpg -o spectrum.png
main --mode=prepare --config.data.train_dir=hdr --workdir=shards
main --config.data.train_dir=shards/train --workdir=run
main --mode=benchmark --config.benchmark.parts=inference --workdir=run
test -s big.png -a -s spectrum.png -a -s run/weights.safetensors -a -s run/summary/results.md

# Colab has imported its NumPy before the first cell runs, and its JAX is too old for us.
enter colab "${COLAB_PYTHON:-python3}"
install numpy==2.1.3 jax==0.7.2 rich ipykernel nbclient
pip wheel --no-deps --wheel-dir "$away" "$away/source"
wheel=$(echo "$away"/*.whl)
mkdir -p "$away/ipython/profile_default/startup"
echo "import numpy" >"$away/ipython/profile_default/startup/colab.py"
# The checkpoint was written on two devices.
cp -r "$root/notebooks/tour.ipynb" "$root/tests/data/format-1" .
GUNET_SOURCE=$wheel GUNET_WORKDIR=format-1 IPYTHONDIR=$away/ipython \
  JUPYTER_PATH=$away/colab/share/jupyter jupyter execute --timeout=900 tour.ipynb
python -c "import numpy; assert numpy.__version__ == '2.1.3'"

# ONNX Runtime is later than JAX to support a new Python, so export runs here, on new releases too.
install --upgrade jax "${wheel}[onnx]"
gunet export -o itmo.onnx
test -s itmo.onnx
echo "Both installs, every command and the notebook work."
