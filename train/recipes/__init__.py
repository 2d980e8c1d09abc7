"""A file a method. Each gives a network from RGB images, 0 to 255, to features."""

from dataclasses import dataclass

from torch import nn


@dataclass(frozen=True)
class Trained:
    recipe: str
    backbone: str
    network: nn.Module
    layers: list[int]  # how the features divide between the ridge ensemble's members, earliest first
