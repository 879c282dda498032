#!/usr/bin/env bash
# Expands a clipped photo and an unclipped one to HDR, enlarges another, and leaves pictures in demo/.
set -euo pipefail
source "$(dirname "$0")/setup.sh" ""
gunet expand gunet_jax/zoo/photos/rocket.jpg -o demo/rocket.exr --overwrite
gunet expand gunet_jax/zoo/photos/{rocket.jpg,coffee.png} -o demo/ --format ultrahdr --preview --overwrite
python - <<'END'
from PIL import Image

portrait = Image.open("gunet_jax/zoo/photos/astronaut.png")
portrait.resize((128, 128)).save("demo/small.png")
portrait.rotate(10, Image.Resampling.BICUBIC).crop((120, 20, 400, 300)).save("demo/sharp.png")
END
gunet upscale demo/small.png --ref demo/sharp.png -o demo/astronaut.png --usage --overwrite
echo "demo/astronaut.png is small.png, enlarged with the help of sharp.png."
echo "Open demo/rocket.preview.png and demo/coffee.preview.png, or their .jpg files on an HDR screen."
