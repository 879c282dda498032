"""`gunet score`."""

import argparse
import json
import math
import sys

from gunet_jax.errors import InputError
from gunet_jax.media.hdr import read_hdr
from gunet_jax.metrics.scores import SCALINGS, all_scores, scale_pair


def run(args: argparse.Namespace) -> int:
    if not 0 < args.ppd < math.inf:
        raise InputError(f"--ppd must be positive, got {args.ppd:g}")
    prediction, truth = read_hdr(args.prediction), read_hdr(args.truth)
    try:
        pair = scale_pair(prediction, truth, args.scaling)
    except InputError as error:
        raise InputError(f"{args.prediction} and {args.truth}: {error}") from None
    scores = all_scores(*pair, ppd=args.ppd)
    setting = f"scaling {args.scaling}: {SCALINGS[args.scaling]}; {args.ppd:g} pixels per degree"
    print(setting, file=sys.stderr if args.json else sys.stdout)
    if args.json:
        print(json.dumps({name: x if math.isfinite(x) else None for name, x in scores.items()}))
    else:
        for name, score in scores.items():
            print(f"{name:13} {'undefined' if math.isnan(score) else f'{score:.4f}'}")
    return 0
