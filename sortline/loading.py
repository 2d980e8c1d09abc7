"""Load a model onto a back end."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from edge.backend import BackendName
from edge.backend.choice import open_backend
from edge.errors import SortlineError
from edge.model.file import ModelFile
from edge.model.inspector import Inspector
from edge.model.parity import measure_parity
from edge.rig import Rig
from export.engine import export, load_exported

if TYPE_CHECKING:
    from edge.backend.cuda.device import CudaBackend

log = logging.getLogger("sortline")


def load(
    path: str | os.PathLike[str], backend: BackendName = "auto", rig: str | os.PathLike[str] | None = None
) -> Inspector:
    """Open a model file, checked and warmed up. On `cuda`, a missing engine is built first.

    A stereo model holds the rig that it was trained with; `rig` names a newer calibration to use in its place.
    """
    file = ModelFile.read(Path(path))
    if rig:
        settings = file.manifest.preprocessing
        if not settings.rig:
            raise SortlineError(f"{path} was trained without a rig; leave the rig out, or train with --rig")
        settings = settings.model_copy(update={"rig": Rig.read(Path(rig))})
        file = replace(file, manifest=file.manifest.model_copy(update={"preprocessing": settings}))
    device = open_backend(backend)
    if device.name == "cuda":
        gpu = cast("CudaBackend", device)
        if not (exported := load_exported(file, gpu)):
            log.warning("Building the TensorRT engine for %s. This happens once, and can take minutes.", gpu.gpu)
            exported = export(file, gpu)
        inspector = exported.inspector
        inspector.backend_description += f", {exported.precision}"
    else:
        from edge.backend.cpu.network import OnnxNetwork

        inspector = Inspector(file, device, OnnxNetwork(file.graphs["fp32"]))
        if not (parity := measure_parity(inspector.extract, file)).holds:
            raise SortlineError(
                f"{path} was altered: it does not reproduce its own outputs ({parity}); copy or train it again"
            )
    log.info("Back end: %s.", inspector.backend_description)
    inspector.warm_up()
    return inspector
