"""The denoising methods, behind one interface."""

from typing import Protocol

from edge.backend import Backend, Buffer
from edge.vision.wavelet import WaveletDenoiser, WaveletSettings

Denoising = WaveletSettings

# What training offers for the crops of a line, where speed counts for more than the last tenth of a decibel.
FOR_CROPS: dict[str, Denoising | None] = {"wavelet": WaveletSettings(wavelet="db2", levels=3), "none": None}


class Denoiser(Protocol):
    sigmas: Buffer  # each plane's noise, as given or as last estimated

    def __call__(self) -> None:
        """Denoise the planes in place."""


def denoiser(
    backend: Backend, planes: Buffer, channels: int, settings: Denoising, sigma: float | None = None
) -> Denoiser:
    """For planes (images * channels, height, width). Of an image's channels, the first is its brightness."""
    return WaveletDenoiser(backend, planes, settings, sigma)
