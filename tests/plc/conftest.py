from contextlib import ExitStack, closing
from functools import cache

import pytest

from tests.plc.peer import Plc, build


@pytest.fixture(scope="session")
def _programs(tmp_path_factory):
    return cache(lambda *constants: build(tmp_path_factory.mktemp("plc"), *constants))


@pytest.fixture
def plcs(_programs):
    """Starts PLCs. By default they are patient, and their parts wait before the gates until they are told."""

    def start(link="tcp", rows=1, failsafe=0, watchdog_s=60, travel_ms=10**7, index=0):
        return stack.enter_context(closing(Plc(_programs(rows, failsafe, watchdog_s), link, travel_ms, index)))

    with ExitStack() as stack:
        yield start
