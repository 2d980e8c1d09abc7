"""`ridge`: pooled features from several depths of a frozen pretrained network. Only the head is fitted."""

import logging
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from edge.errors import SortlineError
from train.recipes import Trained

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
_STAGES = 4


def build(backbone: str, side: int, weights: Path | None = None) -> Trained:
    network = Pooled(_pretrained(backbone, side, weights)).eval()
    with torch.no_grad():
        *early, last, final = (features.shape[1] for features in network.pool(torch.zeros(1, 3, side, side)))
    # No early stage tells much by itself, so they make one member together.
    return Trained("ridge", backbone, network, [sum(early), last, final])


class Pooled(nn.Module):
    """Each stage's mean and maximum, then the network's own final features. A maximum keeps a small defect."""

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone
        mean, deviation = (255 * torch.tensor(backbone.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
        self.mean, self.scale = (nn.Parameter(value, requires_grad=False) for value in (mean, 1 / deviation))

    def pool(self, images: Tensor) -> list[Tensor]:
        last, stages = self.backbone.forward_intermediates((images - self.mean) * self.scale)
        # A transformer has many blocks of one size, where a convolutional network has a few stages.
        stages = stages[::-1][:: max(1, len(stages) // _STAGES)][:_STAGES][::-1]
        return [*map(pool, stages), self.backbone.forward_head(last, pre_logits=True)]

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat(self.pool(images), 1)


def pool(stage: Tensor) -> Tensor:
    return torch.cat([stage.mean((2, 3)), stage.amax((2, 3))], 1)


def _pretrained(name: str, side: int, weights: Path | None) -> nn.Module:
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        published = timm.models.get_pretrained_cfg(name)
    except RuntimeError:
        published = None
    if published is None:
        raise SortlineError(f"timm has no backbone {name!r}; try {BACKBONE} or resnet18.a1_in1k")
    options: dict[str, Any] = {"img_size": side} if published.fixed_input_size else {}
    if weights:
        options["pretrained_cfg_overlay"] = {"file": str(weights)}
    try:
        backbone = timm.create_model(name, pretrained=True, num_classes=0, exportable=True, **options)
    except Exception as error:  # the hub's client, safetensors and torch share no narrower base
        source, fix = (weights, "check the file") if weights else ("the model hub", "go online, or pass --weights FILE")
        raise SortlineError(f"cannot get {name} from {source} ({type(error).__name__}); {fix}") from error
    if not hasattr(backbone, "forward_intermediates"):
        raise SortlineError(f"{name} does not give out its inner layers; try {BACKBONE} or resnet18.a1_in1k")
    return backbone
