#!/usr/bin/env bash
# Installs from a wheel and from a git URL, away from the checkout, and uses each as a user would.
# Then runs the notebook there.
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
"${PYTHON:-python3}" -m venv "$away/venv"
source "$away/venv/bin/activate"
pip wheel --no-deps --wheel-dir "$away" .
wheel=$(echo "$away"/*.whl)
cd "$away/work"
cp "$root/gunet_jax/zoo/photos/rocket.jpg" sharp.jpg

use() { # NAME
  python -c "from PIL import Image; Image.open('sharp.jpg').reduce(4).save('small.jpg')"
  gunet expand sharp.jpg -o "$1.exr"
  gunet upscale small.jpg --ref sharp.jpg -o "$1.png"
  python -m gunet_jax.main --config=configs/itmo.py:smoke --workdir="$1" >"$1.md" 2>log ||
    { cat log && exit 1; }
  test -s "$1.exr" -a -s "$1.png" -a -s "$1/weights.safetensors"
}
pip install "git+file://$away/source"
use git
if PIP_QUIET=0 pip freeze | grep -iE '^(torch|tensorflow)'; then exit 1; fi
pip uninstall --yes gunet-jax

# The notebook's first cell installs the wheel. The checkpoint was written on two devices.
pip install ipykernel nbclient
cp -r "$root/notebooks/tour.ipynb" "$root/tests/data/format-1" .
GUNET_SOURCE=$wheel GUNET_WORKDIR=format-1 JUPYTER_PATH=$away/venv/share/jupyter \
  jupyter execute --timeout=600 tour.ipynb
use wheel
echo "Both installs and the notebook work."
