"""Parses the flags without importing JAX, then hands over to the subcommand."""

import argparse
import gc
import importlib
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from gunet_jax.errors import InputError
from gunet_jax.media.formats import OUTPUT_SUFFIXES


def _add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="files or folders")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="a file for one input, otherwise a folder of <stem>.<extension>",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace existing results")


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gunet", description="Turns ordinary photos into HDR, and enlarges small ones."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    expand = commands.add_parser("expand", help="expand photos or videos to HDR")
    _add_files(expand)
    expand.add_argument(
        "--format",
        choices=OUTPUT_SUFFIXES,
        help="of photos: exr (the default) and hdr keep all the light; the rest are for screens",
    )
    expand.add_argument(
        "--model",
        default="itmo",
        metavar="NAME_OR_WORKDIR",
        help="itmo (the default), itmo-paper, srgb, gamma, lan, aky, mas, bnt, kov, huo, rem,"
        " a workdir or a weights file",
    )
    expand.add_argument(
        "--peak-nits",
        type=float,
        default=1000,
        metavar="N",
        help="the brightest that a screen format gets; SDR white is 203 (default: 1000)",
    )
    expand.add_argument(
        "--preview",
        nargs="?",
        const="",
        metavar="PICTURE",
        help="also write exposures side by side, by default to <stem>.preview.png",
    )

    upscale = commands.add_parser("upscale", help="enlarge photos by 4, helped by sharp ones")
    _add_files(upscale)
    upscale.add_argument(
        "--ref",
        action="append",
        default=[],
        type=Path,
        metavar="IMAGE",
        help="a sharp photo of the same subject, or a folder of them; may be repeated",
    )
    upscale.add_argument(
        "--model",
        default="refsr",
        metavar="NAME_OR_WORKDIR",
        help="refsr (the default), bicubic, a workdir or a weights file",
    )
    upscale.add_argument(
        "--usage",
        nargs="?",
        const="",
        metavar="PICTURE",
        help="also show where a reference was used, by default in <stem>.usage.png",
    )

    score = commands.add_parser("score", help="compare an HDR image with the truth")
    score.add_argument("prediction", type=Path)
    score.add_argument("truth", type=Path)
    score.add_argument(
        "--scaling",
        choices=("none", "display", "scene", "gain"),
        default="gain",
        help="how both get their cd/m^2; none takes the files' values as such (default: gain)",
    )
    score.add_argument("--ppd", type=float, default=30, help="pixels per degree (default: 30)")
    score.add_argument("--json", action="store_true", help="print one JSON object")

    _add_files(commands.add_parser("spectrum", help="draw images' Fourier spectra"))

    export = commands.add_parser("export", help="write a model that expands to HDR as ONNX")
    export.add_argument("--model", default="itmo", metavar="NAME_OR_WORKDIR", help="default: itmo")
    export.add_argument(
        "--size", metavar="WxH", help="without it, itmo takes any size and itmo-paper 1920x1080"
    )
    export.add_argument("-o", "--output", required=True, type=Path, metavar="MODEL.onnx")
    export.add_argument("--overwrite", action="store_true", help="replace an existing file")
    return parser


def _import_command(name: str) -> ModuleType:
    """Imports make no garbage, and searching their objects for it would cost half a second."""
    gc.disable()
    try:
        importlib.import_module("gunet_jax.inference.compiling").keep_compilations()
        return importlib.import_module(f"gunet_jax.cli.{name}")
    finally:
        gc.freeze()
        gc.enable()


def main(argv: Sequence[str] | None = None) -> int:
    args = create_parser().parse_args(argv)
    # Pillow warns of odd metadata that it then copes with.
    warnings.filterwarnings("ignore", module="PIL")
    try:
        return _import_command(args.command).run(args)
    except (InputError, OSError) as error:
        print(f"gunet: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
