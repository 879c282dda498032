"""An expander as an ONNX graph."""

import jax
import jax2onnx
import numpy as np
import onnx_ir
from jax.extend.core import jaxpr_as_fun

from gunet_jax.itmo.expander import Expander
from gunet_jax.ops.streamed import without_streaming

_OPSET = 21
_DEFAULT_SIZE = 1920, 1080


def _tidy(model: onnx_ir.Model) -> None:
    """Drops unused constants, of which ONNX Runtime warns, and stores blank images as shapes."""
    used = {value for node in model.graph.all_nodes() for value in node.inputs}
    for graph in list(model.graphs()):
        for name, constant in list(graph.initializers.items()):
            array = np.asarray(constant.const_value)
            if constant.is_graph_output():
                continue
            if constant not in used:
                del graph.initializers[name]
            elif array.ndim > 2 and array.dtype == np.float32 and not array.any():
                shape = onnx_ir.node("Constant", [], {"value_ints": list(array.shape)})
                zeros = onnx_ir.node("ConstantOfShape", shape.outputs)
                shape.outputs[0].name, zeros.outputs[0].name = f"{name}_shape", f"{name}_zeros"
                graph.insert_before(graph[0], [shape, zeros])
                constant.replace_all_uses_with(zeros.outputs[0])
                del graph.initializers[name]


def to_onnx(model: Expander, size: tuple[int, int] | None = None) -> bytes:
    """Maps a (1, H, W, 3) float32 "photo" in [0, 1] to the "light" that calling `model` gives.

    Args:
        size: (W, H). Without it the graph takes any size if the model allows, or else 1920x1080.
    """
    width, height = size or (("width", "height") if model.traces_any_size else _DEFAULT_SIZE)
    shape = jax.export.symbolic_shape(f"1, {height}, {width}, 3")
    photo = jax.ShapeDtypeStruct(shape, np.float32)
    # JAX traces the model first, since jax2onnx replaces Flax's and NumPy's functions as it works.
    with without_streaming():
        program = jaxpr_as_fun(jax.make_jaxpr(lambda x: model.traced(x[0])[None])(photo))
    graph = jax2onnx.to_onnx(
        lambda photos: program(photos)[0],
        [photo],
        model_name="gunet",
        opset=_OPSET,
        input_names=["photo"],
        output_names=["light"],
        return_mode="ir",
    )
    _tidy(graph)
    return onnx_ir.to_proto(graph).SerializeToString()
