"""Remake the demo's model, from scratch, on the simulator's own pictures: `python -m train.demo OUT.sortline`."""

import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from edge.frame import Frame
from edge.images import write_image
from edge.sim.belt import render
from edge.vision.prepare import Preprocessing
from train.augment import views
from train.dataset import read_dataset
from train.model import make_model, prepare
from train.progress import Progress
from train.recipes import Trained
from train.recipes.ridge import pool
from train.survey import Survey

CLASSES = ("crack", "dirty", "good")
SETTINGS = Preprocessing(side=96)
_CHANNELS = (3, 12, 24, 32, 48)
_PICTURES, _VIEWS, _EPOCHS, _BATCH = 1500, 3, 8, 50


class Small(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(nn.Conv2d(before, after, 3, 2, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU())
            for before, after in pairwise(_CHANNELS)
        )

    def forward(self, images: Tensor) -> Tensor:
        maps, pooled = images / 128 - 1, []
        for stage in self.stages:
            maps = stage(maps)
            pooled.append(pool(maps))
        return torch.cat(pooled, 1)


def _learn(random: np.random.Generator, progress: Progress) -> nn.Module:
    batches = []
    for index in progress.track(range(_PICTURES), _PICTURES, "Rendering"):
        frame = Frame.of(render(CLASSES[index % len(CLASSES)], random))
        batches.append(prepare(views(frame, SETTINGS.regions(frame)[0].crop, _VIEWS, random, located=True), SETTINGS))
    images = torch.from_numpy(np.concatenate(batches))
    labels = torch.arange(_PICTURES).repeat_interleave(_VIEWS) % len(CLASSES)
    network = Small()
    whole = nn.Sequential(network, nn.Linear(2 * sum(_CHANNELS[1:]), len(CLASSES)))
    optimiser = torch.optim.AdamW(whole.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=_EPOCHS * len(images) // _BATCH)
    for _ in progress.track(range(_EPOCHS), _EPOCHS, "Training"):
        for batch in torch.randperm(len(images)).view(-1, _BATCH):
            optimiser.zero_grad()
            torch.autograd.backward(
                nn.functional.cross_entropy(whole(images[batch]), labels[batch], label_smoothing=0.05)
            )
            optimiser.step()
            schedule.step()
    return network.eval()


def remake(path: Path) -> None:
    torch.manual_seed(0)
    random, progress = np.random.default_rng(0), Progress()
    trained = Trained("ridge", "demo", _learn(random, progress), [2 * sum(_CHANNELS[1:-1]), 2 * _CHANNELS[-1]])
    with tempfile.TemporaryDirectory() as folder:
        for kind in CLASSES:
            Path(folder, kind).mkdir()
            for index in range(200):
                write_image(Path(folder, kind, f"{index}.bmp"), render(kind, random))
        model = make_model(trained, read_dataset(Path(folder), "train"), Survey(SETTINGS, None), 0, progress)
    model.write(path)
    progress.say(f"Wrote {path}. Held-out accuracy: {model.manifest.scores['held_out']['accuracy']:.1%}.")


if __name__ == "__main__":
    remake(Path(sys.argv[1]))
