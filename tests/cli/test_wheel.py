import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
WITHOUT_TORCH_OR_NETWORK = """
import socket, sys
sys.modules.update(torch=None, timm=None, onnx=None)
socket.socket.connect = None
import edge, sortline.cli
assert edge.__file__.startswith(sys.argv.pop(1))
sortline.cli.main()
"""


def test_the_wheel_is_whole_and_its_demo_runs_anywhere(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        needed = [
            path for kind in ("edge/**/kernels/*", "sortline/*.sortline", "train/**/*.html") for path in ROOT.glob(kind)
        ]
        assert {path.relative_to(ROOT).as_posix() for path in needed} <= set(wheel.namelist())
    command = [sys.executable, "-c", WITHOUT_TORCH_OR_NETWORK, tmp_path, "demo", "--parts", "5", "--json"]
    output = subprocess.check_output(command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(tmp_path / "site")})
    assert json.loads(output)["parts"] == 5
