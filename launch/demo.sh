#!/usr/bin/env bash
# Expands a real photo to HDR, and leaves pictures in demo/.
set -euo pipefail
source "$(dirname "$0")/setup.sh" ""
gunet expand gunet_jax/zoo/photos/rocket.jpg -o demo/rocket.exr --preview --overwrite
gunet expand gunet_jax/zoo/photos/rocket.jpg -o demo/rocket.jpg --overwrite
echo "Open demo/rocket.preview.png (four exposures), or demo/rocket.jpg on an HDR screen."
