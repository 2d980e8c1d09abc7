"""The denoising methods, behind one interface."""

from typing import Annotated, Protocol

from pydantic import Field

from edge.backend import Backend, Buffer
from edge.vision.bm3d import Bm3dDenoiser, Bm3dSettings
from edge.vision.wavelet import WaveletDenoiser, WaveletSettings

Denoising = Annotated[WaveletSettings | Bm3dSettings, Field(discriminator="method")]
METHODS: dict[str, type[Denoising]] = {"wavelet": WaveletSettings, "bm3d": Bm3dSettings}

# What training offers for the crops of a line, where speed counts for more than the last tenth of a decibel.
FOR_CROPS: dict[str, Denoising | None] = {
    "wavelet": WaveletSettings(wavelet="db2", levels=3),
    "bm3d": Bm3dSettings(),
    "none": None,
}


class Denoiser(Protocol):
    sigmas: Buffer  # each plane's noise, as given or as last estimated

    def __call__(self) -> None:
        """Denoise the planes in place."""


def denoiser(
    backend: Backend, planes: Buffer, channels: int, settings: Denoising, sigma: float | None = None
) -> Denoiser:
    """For planes (images * channels, height, width). Of an image's channels, the first is its brightness."""
    if isinstance(settings, Bm3dSettings):
        return Bm3dDenoiser(backend, planes, channels, settings, sigma)
    return WaveletDenoiser(backend, planes, settings, sigma)
