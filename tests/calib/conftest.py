import pytest

from tests.calib.rendering import CHESSBOARD, poses, write_pairs


@pytest.fixture(scope="session")
def pairs(tmp_path_factory):
    """left/ and right/, with 8 rendered pairs of the chessboard."""
    return write_pairs(tmp_path_factory.mktemp("pairs"), CHESSBOARD, poses(CHESSBOARD, 8))
