"""The peers, timed in an environment of their own: `python -m benchmarks.peers NAME DEVICE INPUTS.npy MODEL`.

Ultralytics is AGPL, so sortline never imports it; `make bench` installs it beside the others in .peers.
"""

import json
import os
import sys
import tempfile
import zipfile
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from sortline.setup.timing import measure

Call = Callable[[Any], object]
BM3D_SIGMA = 25


def ultralytics(device: str, model: str) -> Call:
    """yolo11n-cls with random weights: on ONNX Runtime for a CPU, where that is its fastest path, else on torch."""
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=os.fspath(os.curdir))
    from ultralytics import YOLO

    network = YOLO("yolo11n-cls.yaml")
    if device == "cpu":
        network = YOLO(network.export(format="onnx", imgsz=224, simplify=False), task="classify")
    return lambda frame: (
        network.predict(frame, imgsz=224, verbose=False, device="cpu" if device == "cpu" else 0)[0].probs.top1
    )


def assembled(device: str, model: str) -> Call:
    """What a skilled user would put together: OpenCV, a wavelet library, and the same network through plain calls."""
    with zipfile.ZipFile(model) as archive:
        graph = archive.read("fp32.onnx" if device == "cpu" else "fp16.onnx")
    infer = _on_onnx_runtime(graph) if device == "cpu" else _on_tensorrt(graph)
    return lambda frame: infer(_crops(frame))


def _crops(frame: Any) -> Any:
    small = cv2.cvtColor(cv2.blur(cv2.resize(frame, None, fx=1 / 8, fy=1 / 8), (2, 2)), cv2.COLOR_BGR2HSV)
    mask = cv2.threshold(small[..., 1], 0, 255, cv2.THRESH_OTSU)[1]
    crops = []
    for x, y, width, height, area in cv2.connectedComponentsWithStats(mask)[2][1:].tolist():
        if area > 50:
            half, x, y = int(4.6 * max(width, height)), 8 * x + 4 * width, 8 * y + 4 * height
            crops.append(cv2.resize(frame[max(y - half, 0) : y + half, max(x - half, 0) : x + half], (224, 224)))
    return np.stack(crops)


def _on_onnx_runtime(graph: bytes) -> Call:
    import onnxruntime
    from skimage.restoration import denoise_wavelet

    session = onnxruntime.InferenceSession(graph)

    def infer(crops: Any) -> object:
        clean = [
            denoise_wavelet(crop.astype(np.float32), wavelet="db2", wavelet_levels=3, channel_axis=2) for crop in crops
        ]
        return session.run(None, {"images": np.ascontiguousarray(np.stack(clean)[..., ::-1].transpose(0, 3, 1, 2))})

    return infer


def _on_tensorrt(graph: bytes) -> Call:
    import torch

    from edge.backend.cuda.engine import logger, tensorrt
    from export.engine import build_plan

    runtime, stream, contexts = tensorrt().Runtime(logger()), torch.cuda.Stream(), {}

    def infer(crops: Any) -> object:
        with torch.cuda.stream(stream):
            images = _ptwt(torch.from_numpy(crops).cuda().flip(3).permute(0, 3, 1, 2).float())[
                ..., :224, :224
            ].contiguous()
            if len(crops) not in contexts:
                engine = runtime.deserialize_cuda_engine(build_plan(graph, tuple(images.shape)))
                features = torch.empty(tuple(engine.get_tensor_shape("features")), device="cuda")
                contexts[len(crops)] = engine, engine.create_execution_context(), features
            _, context, features = contexts[len(crops)]
            context.set_tensor_address("images", images.data_ptr())
            context.set_tensor_address("features", features.data_ptr())
            context.execute_async_v3(stream.cuda_stream)
            return features.cpu()

    return infer


def _ptwt(planes: Any) -> Any:
    """Soft thresholds at a fixed level, which is less work than estimating the noise."""
    import ptwt
    from torch.nn.functional import softshrink

    low, *levels = ptwt.wavedec2(planes, "db2", level=3, mode="reflect")
    return ptwt.waverec2((low, *(tuple(softshrink(band, 15) for band in bands) for bands in levels)), "db2")


def wavelet(device: str, model: str) -> Call:
    """scikit-image on a CPU; ptwt on a GPU, with the image already there."""
    if device == "cpu":
        from skimage.restoration import denoise_wavelet

        return lambda image: denoise_wavelet(image, wavelet="db2", wavelet_levels=3)
    import torch

    resident: dict[tuple[int, ...], Any] = {}

    def denoise(image: Any) -> None:
        if image.shape not in resident:
            resident[image.shape] = torch.from_numpy(image).cuda()
        _ptwt(resident[image.shape])
        torch.cuda.synchronize()

    return denoise


def bm3d(device: str, model: str) -> Call:
    """The method's authors' package, which runs on the CPU alone. It is told the noise."""
    import bm3d as package

    return lambda image: package.bm3d(image, BM3D_SIGMA)


if __name__ == "__main__":
    name, device, inputs, model = sys.argv[1:]
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        sys.path.insert(0, os.path.abspath(os.curdir))  # noqa: PTH100
        os.chdir(scratch)
        print(json.dumps(measure(globals()[name](device, model), list(np.load(inputs)))))
