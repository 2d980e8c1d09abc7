"""From a torch network to ONNX graphs in both precisions."""

import copy
import io
import warnings

import torch
from torch import Tensor, nn

from edge.model.file import Precision

_OPSET = 17  # with IR 8, loads in every ONNX Runtime and TensorRT that a Jetson has


def to_onnx(network: nn.Module, side: int) -> dict[Precision, bytes]:
    """`network` takes RGB images, 0 to 255, and gives features. Both graphs take and give float32."""
    return {"fp32": _trace(network, side), "fp16": _trace(_InHalf(network), side)}


class _InHalf(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).half()

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.network(images.half())
        return features.float()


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
