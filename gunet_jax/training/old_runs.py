"""Config fields that old checkpoints and weights lack, with the values that they had in effect."""

import json
from collections.abc import Mapping
from typing import Any

from flax.traverse_util import flatten_dict, unflatten_dict

# A new field in configs/ needs a row here, which a test checks. Its value is the one that gives
# the behaviour from before the field existed, whatever the new default is. A row never changes.
OLD_VALUES: dict[str, dict[str, Any]] = {
    "every task": {
        "shares": 0,
    },
    "itmo": {
        "model.unet.guide_limit": None,
        "model.cells": 96,
        "model.pipeline.cell": 6,
        "model.pipeline.grain": 0.0,
        "model.pipeline.screen": (),
        "data.overlays": 0,
        "data.generator": "shapes",
        "data.real_inputs": False,
        "data.pool_examples": 0,
        "model.output": "sigmoid",
        "model.unet.start": "random",
    },
    "refsr": {
        "model.guided.scale": 4,
        "model.guided.adaptive": False,
        "model.guided.two_passes": True,
        "data.uncompressed_share": 0.0,
        "data.drawn_share": 0.0,
    },
}


def with_old_values(config: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a saved config, which also has the fields that were added since it was saved."""
    added = OLD_VALUES["every task"] | OLD_VALUES.get(config.get("task", ""), {})
    filled = unflatten_dict(added | flatten_dict(config, keep_empty_nodes=True, sep="."), sep=".")
    return json.loads(json.dumps(filled))  # As saving does, this turns the table's tuples to lists.
