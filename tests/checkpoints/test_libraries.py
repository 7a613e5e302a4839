"""Real libraries go on working after a checkpoint, with the pools that they leave behind."""

from pathlib import Path

import pytest
import tomllib

import hutch
from checkpoints.states import assert_kept
from hutch import image
from support import analysis

pytestmark = [pytest.mark.slow, pytest.mark.needs_namespaces]

LIBRARIES = tomllib.loads(Path(__file__).with_name("libraries.toml").read_text())


@pytest.fixture(scope="module")
def box():
    image.build("analysis", analysis.PACKAGES)
    with hutch.Sandbox(image="analysis", cpus=2, memory="1g", timeout="10m") as box:
        yield box


@pytest.mark.parametrize("name", LIBRARIES)
def test_it_keeps(box, session, name):
    assert_kept(box, session, **LIBRARIES[name])


def test_a_reseeded_fork_has_its_own_numpy_generators(session):
    drawing = "[np.random.random(), own.random()]"
    session.run("import numpy as np; np.random.seed(1); own = np.random.default_rng(1)")
    with session.fork() as same, session.fork(reseed=True) as other:
        first, second, third = (each.run(drawing).value for each in (session, same, other))
    assert first == second
    assert not set(first) & set(third)
