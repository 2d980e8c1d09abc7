"""Time sortline beside its peers, and print a table: `python -m benchmarks.speed MODEL PICTURES`."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import typer

import sortline
from benchmarks.frames import NOISE, make_frames, mosaic
from benchmarks.peers import BM3D_SIGMA
from edge.backend.choice import open_backend
from edge.frame import Array, Frame, Layout
from edge.sim.parts import KINDS
from edge.sim.stereo import Cameras
from edge.vision.wavelet import WaveletDenoiser, WaveletSettings
from sortline.setup.timing import measure

Times = dict[str, float]
Row = tuple[str, Times, dict[str, Times]]


@dataclass(frozen=True)
class Bench:
    model: Path
    pictures: Path
    backend: Any
    peers: Path | None
    stereo_model: Path | None

    def peer(self, name: str, inputs: list[Array]) -> dict[str, Times]:
        if not self.peers:
            return {}
        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            np.save(file.name, np.stack(inputs))
            command = [self.peers, "-m", "benchmarks.peers", name, self.backend, file.name, self.model.absolute()]
            return {name: json.loads(subprocess.check_output(command).splitlines()[-1])}


def inspecting(bench: Bench) -> Iterator[Row]:
    model = sortline.load(bench.model, bench.backend)
    frames = make_frames(bench.pictures)
    peers = bench.peer("ultralytics", frames) | bench.peer("assembled", frames)
    yield "`inspect`, 1440x1080 colour", measure(model.inspect, frames, 4), peers
    yield "The same, one part a second", measure(model.inspect, frames, 8, pause_s=1), {}
    mosaics = [Frame(mosaic(frame), Layout.RGGB) for frame in frames]
    yield "The same, Bayer", measure(model.inspect, mosaics), {}
    yield "The same, grey", measure(model.inspect, [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in frames]), {}
    for size, count in (((640, 480), 16), ((5472, 3648), 3)):
        frames = make_frames(bench.pictures, size, count=count)
        yield f"`inspect`, {size[0]}x{size[1]} colour", measure(model.inspect, frames), bench.peer("assembled", frames)
    for parts in (8, 32, 64):
        frames = make_frames(bench.pictures, parts=parts, count=8)
        assert all(len(model.inspect(frame)) == parts for frame in frames)
        yield f"`inspect`, {parts} parts a frame", measure(model.inspect, frames), bench.peer("assembled", frames)


def running(bench: Bench) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for index, frame in enumerate(make_frames(bench.pictures)):
            cv2.imwrite(f"{folder}/{index}.bmp", frame)
            for copy in range(24):
                Path(folder, f"copy{copy}-{index}.bmp").symlink_to(f"{index}.bmp")
        station = Path(folder, "station.toml")
        station.write_text(
            f'model = "{bench.model.absolute()}"\n[[camera]]\nsource = "."\nfps = 50\n[[rule]]\noutlet = 1\n'
        )
        command = [sys.executable, "-m", "sortline", "run", str(station), "--backend", bench.backend, "--json"]
        summary = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    yield "`run`, frame received to signal written, 50 a second", summary["latency_ms"], {}


def stereo(bench: Bench) -> Iterator[Row]:
    cameras, random = Cameras(1440, 1080), np.random.default_rng(0)
    pairs = [cameras.render(kind, random, noise=NOISE) for kind in KINDS]
    with tempfile.TemporaryDirectory() as folder:
        cameras.rig.write(rig := Path(folder, "rig.json"))
        if bench.stereo_model:
            model = sortline.load(bench.stereo_model, bench.backend, rig)
            assert all(model.classify(pair.left, pair.right).height_mm for pair in pairs)
            yield (
                "`inspect`, a 1440x1080 colour pair, measured",
                measure(lambda pair: model.inspect(pair.left, pair.right), pairs, 4),
                {},
            )
        yield (
            "`fuse`, the same pair whole, with a rig",
            measure(lambda pair: sortline.fuse(pair.left, pair.right, rig, backend=bench.backend), pairs[:2]),
            {},
        )


def denoising(bench: Bench) -> Iterator[Row]:
    images = [
        cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY).astype(np.float32) for frame in make_frames(bench.pictures, count=4)
    ]
    backend = open_backend(bench.backend)
    planes = backend.empty((1, *images[0].shape))
    backend.write(planes, images[0])
    resident = backend.record(WaveletDenoiser(backend, planes, WaveletSettings(wavelet="db2", levels=3)))
    peers = bench.peer("wavelet", images)
    yield "Wavelet, 1440x1080 grey, db2, 3 levels, resident", measure(lambda _: resident(), images), peers
    through_api = measure(lambda image: sortline.denoise(image, wavelet="db2", levels=3, backend=bench.backend), images)
    yield "The same through `denoise`", through_api, peers if bench.backend == "cpu" else {}


def bm3d(bench: Bench) -> Iterator[Row]:
    def denoise(steps: int) -> Callable[[Array], Array]:
        return lambda image: sortline.denoise(image, "bm3d", steps=steps, backend=bench.backend)

    squares, random = make_frames(bench.pictures, (512, 512), count=4), np.random.default_rng(0)
    more = np.sqrt(BM3D_SIGMA**2 - NOISE**2)
    images = [(square[..., 1] + random.normal(0, more, square.shape[:2])).astype(np.float32) for square in squares]
    peers = bench.peer("bm3d", images) if bench.backend == "cpu" else {}
    yield "BM3D through `denoise`, 512x512 grey, two steps", measure(denoise(2), images), peers
    yield "The same, one step", measure(denoise(1), images), {}
    yield "BM3D, 1440x1080 colour, two steps", measure(denoise(2), make_frames(bench.pictures, count=4)), {}


def main(
    model: Path,
    pictures: Path,
    backend: str = "cpu",
    peers: Path | None = None,
    stereo_model: Path | None = None,
    only: str = "",
) -> None:
    """PICTURES holds single parts that MODEL knows. --peers is the Python of the peers' environment."""
    print("| Work | p50, ms | p99, ms | Peers' p50, ms |\n|---|---|---|---|")
    for group in (inspecting, running, stereo, denoising, bm3d):
        if not only or group.__name__ in only.split(","):
            for work, ours, theirs in group(Bench(model, pictures, backend, peers, stereo_model)):
                beside = "; ".join(
                    f"{name} {times['p50']:.3g} ({times['p50'] / ours['p50']:.1f}x)" for name, times in theirs.items()
                )
                print(f"| {work} | {ours['p50']:.3g} | {ours['p99']:.3g} | {beside} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
