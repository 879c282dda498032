"""`gunet export`."""

import argparse
from pathlib import Path

from gunet_jax.cli.batch import leaving_no_partial_files
from gunet_jax.cli.jobs import Destinations
from gunet_jax.errors import InputError
from gunet_jax.media.files import parse_size, write_bytes
from gunet_jax.zoo.loading import load_expander


def run(args: argparse.Namespace) -> int:
    if args.output.suffix.lower() != ".onnx":
        raise InputError(f"-o {args.output} must end in .onnx")
    size = parse_size(args.size) if args.size else None
    source = Path(args.model)
    Destinations([source], overwrite=args.overwrite).claim(source, args.output)
    model = load_expander(args.model)
    if not model.num_params:
        raise InputError(f"{args.model}: is a formula, and only networks are exported")
    try:
        from gunet_jax.zoo.export import to_onnx
    except (ImportError, AttributeError) as error:  # Either may come from a clash of versions.
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"export needs the extra `onnx`, and Python 3.14 or older ({cause})"
        ) from None
    graph = to_onnx(model, size)
    with leaving_no_partial_files([args.output.parent]):
        write_bytes(args.output, graph)
    return 0
