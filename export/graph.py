"""From a torch network to ONNX graphs in both precisions."""

import io
import warnings

import onnx
import torch
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from torch import nn

from edge.model.file import Precision

_OPSET = 17  # with IR 8, loads in every ONNX Runtime and TensorRT that a Jetson has


def to_onnx(network: nn.Module, side: int) -> dict[Precision, bytes]:
    """`network` takes RGB images, 0 to 255, and gives features. Both graphs take and give float32."""
    graph = _trace(network, side)
    # Rounding the traced graph, whose normalisations are already folded, is twice as exact as tracing in half.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        half = OnnxModel(convert_float_to_float16(onnx.load_from_string(graph), keep_io_types=True))
    half.topological_sort(is_deterministic=True)
    return {"fp32": graph, "fp16": half.model.SerializeToString()}


def _trace(network: nn.Module, side: int) -> bytes:
    graph = io.BytesIO()
    # The tracing exporter takes a second where the default one takes many, and writes opset 17 itself.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, 3, side, side),),
            graph,  # type: ignore[arg-type]
            input_names=["images"],
            output_names=["features"],
            dynamic_axes={"images": {0: "batch"}, "features": {0: "batch"}},
            opset_version=_OPSET,
            dynamo=False,
        )
    return graph.getvalue()
