"""The figures that the docs promise, on real photographs."""

from contextlib import closing

import cv2
import numpy as np
import pytest

import sortline
from edge.images import list_images, read_image
from tests.support.commands import PATIENT, Listener, rows, station
from tests.support.conveyor import Conveyor
from tests.support.pictures import noisy, psnr

RULES = '[[rule]]\nlabel = "good"\noutlet = 1\n[[rule]]\nlabel = "crack"\noutlet = 2\n'


@pytest.fixture(scope="module")
def eggs(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("eggs") / "eggs.sortline"
    rows("train", data / "eggs/train", "-o", path)
    return path


@pytest.fixture(scope="module")
def flat(data, tmp_path_factory):
    folder, paths = tmp_path_factory.mktemp("flat"), list_images(data / "eggs/test")
    for index, place in enumerate(np.random.default_rng(0).permutation(len(paths))):
        cv2.imwrite(str(folder / f"{index:03}.png"), read_image(paths[place]))
    return folder


def outlets(model, folder, backend):
    found = rows("classify", model, folder, "--backend", backend)
    return [0 if row["unknown"] else {"good": 1, "crack": 2}[row["label"]] for row in found]


def test_eggs(data, eggs, backend_name):
    [score] = rows("eval", eggs, data / "eggs/test", "--backend", backend_name)
    assert score["images"] == 90
    assert score["accuracy"] >= 89 / 90
    assert score["unknown_rate"] <= 2 / 90


def test_apples(data, tmp_path):
    rows("train", data / "apples/train", "-o", tmp_path / "apples.sortline")
    assert rows("eval", tmp_path / "apples.sortline", data / "apples/test")[0]["accuracy"] >= 57 / 60


def test_strangers_are_never_good_eggs(data, eggs, backend_name):
    model, rig = sortline.load(eggs, backend_name), [read_image(path) for path in list_images(data / "eggs/empty")]
    patches = [
        cv2.rectangle(rig[0].copy(), (300, 220), (620, 460), (level,) * 3, cv2.FILLED) for level in (40, 90, 200, 250)
    ]
    apples = [read_image(path) for path in list_images(data / "apples")]
    for frame in [*apples, *rig, *patches, np.zeros_like(rig[0])]:
        part = model.classify(frame)
        assert (part.unknown, part.confidence) == (True, 0)


def test_the_gates_follow_classify_from_the_emulator(tmp_path, eggs, flat, backend_name):
    pytest.importorskip("pypylon")
    gates = "".join(f"[[gate]]\noutlet = {n}\ndistance_mm = 2000\n" for n in (1, 2))
    with closing(Conveyor(parts=90, waits=True)) as controller:
        rest = f'[controller]\nport = "{controller.port}"\n[line]\nspeed_mm_s = 500\n{gates}'
        path = station(tmp_path, "pylon:0815-0000", camera=f'images = "{flat}"', rest=rest, model=eggs, rules=RULES)
        rows("run", path, "--parts", 90, "--backend", backend_name, command=PATIENT)
    fired = {pulse.part: pulse.output + 1 for pulse in controller.shots}
    assert [fired.get(part, 0) for part in range(1, 91)] == outlets(eggs, flat, backend_name)


def test_text_lines_follow_classify_on_the_cpu(tmp_path, eggs, flat, backend_name):
    listener = Listener()
    rest = f'[controller]\nport = "{listener.port}"\nprotocol = "text"\ntemplate = "{{outlet}}\\n"'
    rows("run", station(tmp_path, flat, rest=rest, model=eggs, rules=RULES), "--backend", backend_name)
    assert list(map(int, listener.lines())) == outlets(eggs, flat, "cpu")


def test_wavelet_denoising_on_set12(data, backend_name):
    images = [read_image(path).astype(np.float32) for path in list_images(data / "set12")]
    scores = [
        psnr(sortline.denoise(noisy(image, 25, seed), backend=backend_name), image) for seed, image in enumerate(images)
    ]
    print(f"Set12: {np.mean(scores):.2f} dB")
    assert np.mean(scores) >= 27.6
