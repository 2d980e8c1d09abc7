"""Wavelet denoising: split into bands, shrink each detail by the signal around it, and rebuild."""

from typing import Literal

import numpy as np
import pywt
from pydantic import Field, field_validator

from edge.backend import Backend, Buffer
from edge.backend.cpu import wavelet
from edge.settings import Settings
from edge.vision.colour import floats

WAVELETS = ["haar", *(f"db{order}" for order in range(1, 11)), *(f"sym{order}" for order in range(2, 11))]


class WaveletSettings(Settings):
    method: Literal["wavelet"] = "wavelet"
    wavelet: str = "sym6"
    levels: int = Field(4, ge=1, le=8)

    @field_validator("wavelet")
    @classmethod
    def _known(cls, name: str) -> str:
        if name.lower() not in WAVELETS:
            raise ValueError(f"{name!r} is not a filter here; use haar, db1 to db10 or sym2 to sym10")
        return name.lower()


class WaveletDenoiser:
    """Work that denoises planes (count, height, width) in place, and leaves their noise in `sigmas`."""

    def __init__(self, backend: Backend, planes: Buffer, settings: WaveletSettings, sigma: float | None = None) -> None:
        filters = pywt.Wavelet(settings.wavelet)
        self._backend = backend
        self._filters = floats(filters.rec_lo), floats(filters.rec_hi)
        self._estimating = sigma is None
        count, *size = planes.shape
        self.sigmas = backend.empty((count,))
        backend.write(self.sigmas, np.full(count, sigma or 0, np.float32))
        self._levels = []
        for _ in range(settings.levels):
            size = [pywt.dwt_coeff_len(length, filters.dec_len, "symmetric") for length in size]
            low, details, shrunk = (backend.empty((bands * count, *size)) for bands in (1, 3, 3))
            self._levels.append((planes, low, details, shrunk))
            planes = low

    def __call__(self) -> None:
        run, (lo, hi) = self._backend.run, self._filters
        for planes, low, details, _ in self._levels:
            run(wavelet.analyse, planes, lo, hi, low, details)
        if self._estimating:
            _, low, details, _ = self._levels[0]
            run(wavelet.estimate_noise, low, details, self.sigmas)
        for planes, low, details, shrunk in reversed(self._levels):
            run(wavelet.shrink, details, self.sigmas, shrunk)
            run(wavelet.synthesise, low, shrunk, lo, hi, planes)
