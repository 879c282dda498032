#!/usr/bin/env bash
# Expands a real photo to HDR, enlarges another, and leaves pictures in demo/.
set -euo pipefail
source "$(dirname "$0")/setup.sh" ""
gunet expand gunet_jax/zoo/photos/rocket.jpg -o demo/rocket.exr --preview --overwrite
gunet expand gunet_jax/zoo/photos/rocket.jpg -o demo/rocket.jpg --overwrite
python - <<'END'
from PIL import Image

portrait = Image.open("gunet_jax/zoo/photos/astronaut.png")
portrait.resize((128, 128)).save("demo/small.png")
portrait.rotate(10, Image.Resampling.BICUBIC).crop((120, 20, 400, 300)).save("demo/sharp.png")
END
gunet upscale demo/small.png --ref demo/sharp.png -o demo/astronaut.png --usage --overwrite
echo "demo/astronaut.png is small.png, enlarged with the help of sharp.png."
echo "Open demo/rocket.preview.png (before, after and the rise), or demo/rocket.jpg on an HDR screen."
