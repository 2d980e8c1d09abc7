"""The shape that every recipe's network has, and the layers that several of them share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_LUMA = (0.299, 0.587, 0.114)


class Front(nn.Module):
    """The part of a network that is never trained. It takes RGB images, 0 to 255, and here passes them on."""

    exact = False  # true where FP16 would overflow, or flip a comparison
    compact = False  # true where the outputs are small enough to compute once and keep

    def forward(self, images: Tensor) -> Tensor:
        return images

    def show(self, images: Tensor) -> dict[str, Tensor]:
        """For the report: what the recipe sees, as named maps (batch, height, width)."""
        return {}


class Network(nn.Module):
    """A fixed front, then a body that gives a list of feature vectors, earliest first.

    With `classes`, the last `reads` of those feed a linear output, whose logits end the features.
    """

    def __init__(self, front: Front, body: nn.Module, side: int, classes: int = 0, reads: int = 1) -> None:
        super().__init__()
        self.front, self.rest = front, _Rest(body, reads)
        with torch.no_grad():
            self.layers = [features.shape[1] for features in body.eval()(front.eval()(torch.zeros(1, 3, side, side)))]
        if classes:
            self.rest.output = nn.Linear(sum(self.layers[-reads:]), classes)
            self.layers.append(classes)
        self.eval()

    @property
    def output(self) -> nn.Linear:
        assert self.rest.output is not None
        return self.rest.output

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.rest(self.front(images))
        return features

    def show(self, images: Tensor) -> dict[str, Tensor]:
        """What the front makes of some images; or, where that is nothing, what the body does."""
        return self.front.show(images) or getattr(self.rest.body, "show", self.front.show)(images)

    @property
    def has_logits(self) -> bool:
        return self.rest.output is not None

    def logits(self, features: Tensor) -> Tensor:
        return features[:, -self.layers[-1] :]


class _Rest(nn.Module):
    def __init__(self, body: nn.Module, reads: int) -> None:
        super().__init__()
        self.body, self.reads = body, reads
        self.before_output: nn.Module = nn.Identity()
        self.output: nn.Linear | None = None

    def forward(self, seen: Tensor) -> Tensor:
        layers = self.body(seen)
        if self.output:
            layers = [*layers, self.output(self.before_output(torch.cat(layers[-self.reads :], 1)))]
        return torch.cat(layers, 1)


class Stages(nn.ModuleList):
    """A body of steps in a row. Its features are the first step's maps, pooled, and the last step's vector."""

    def forward(self, seen: Tensor) -> Sequence[Tensor]:
        first, *later = self
        early = maps = first(seen)
        for step in later:
            maps = step(maps)
        return [pool(early), maps]


def pool(maps: Tensor) -> Tensor:
    """Each channel's mean and maximum. A maximum keeps a small defect."""
    return torch.cat([maps.mean((2, 3)), maps.amax((2, 3))], 1)


def grey(images: Tensor) -> Tensor:
    """From RGB, 0 to 255, to one channel, 0 to 1."""
    return sum((weight / 255 * images[:, channel, None] for channel, weight in enumerate(_LUMA)), torch.tensor(0.0))


def haar(maps: Tensor, step: int = 1) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """One level of the stationary Haar transform: the low band, and the horizontal, vertical and diagonal details.

    The bands are PyWavelets' halved, so the low band keeps the image's range.
    """
    right = maps.roll(-step, 3)
    low, high = (maps + right) / 4, (maps - right) / 4
    low_below, high_below = low.roll(-step, 2), high.roll(-step, 2)
    return low + low_below, low - low_below, high + high_below, high - high_below
