"""What cannot be kept is named, and the session goes on."""

from pathlib import Path

import pytest
import tomllib

import hutch
from checkpoints.states import value

OBSTACLES = tomllib.loads(Path(__file__).with_name("obstacles.toml").read_text())


@pytest.mark.needs_namespaces
@pytest.mark.parametrize("name", OBSTACLES)
def test_it_refuses_and_names_a(session, name):
    making, removing, words = OBSTACLES[name].values()
    value(session, f"x = 1\n{making}")
    for attempt in (session.checkpoint, session.fork, lambda: session.run("x = 2", atomic=True)):
        with pytest.raises(hutch.CheckpointError, match=words):
            attempt()
    value(session, removing)
    with session.fork() as fork:
        assert value(fork, "x") == 1


@pytest.mark.needs_namespaces
def test_all_that_is_in_the_way_is_named_at_once(session):
    value(session, "\n".join(OBSTACLES[name]["making"] for name in ("thread", "listener")))
    process = session.start("sleep 98")
    with pytest.raises(hutch.CheckpointError, match=r"'poller'.*sleep 98.*port 8123"):
        session.checkpoint()
    assert process.poll() is None


@pytest.mark.needs_namespaces
def test_a_closed_or_foreign_checkpoint_is_refused(box, session):
    value(session, "x = 1")
    with session.checkpoint() as closed, hutch.Sandbox() as other_box, other_box.session() as other:
        for attempt in (lambda: other.rollback(closed), lambda: other_box.session(checkpoint=closed)):
            with pytest.raises(hutch.CheckpointError, match="no such checkpoint"):
                attempt()
        session.rollback(closed)
    closed.close()
    with pytest.raises(hutch.CheckpointError, match="no such checkpoint"):
        session.rollback(closed)
    with pytest.raises(hutch.OptionError, match="give what checkpoint"):
        session.rollback(session)
    with pytest.raises(hutch.OptionError, match="reseed is for"):
        box.session(reseed=True)
    assert value(session, "x") == 1


@pytest.mark.needs_namespaces
def test_a_new_session_that_is_too_small_is_refused(box, session):
    value(session, "data = b'x' * (60 << 20); open('f', 'wb').write(data[: 9 << 20])")
    with pytest.raises(hutch.CheckpointError, match="raise memory"):
        session.fork(memory="32m")
    with pytest.raises(hutch.CheckpointError, match=r"/workspace/f.*raise disk"):
        session.fork(disk="8m")
    with pytest.raises(hutch.OptionError, match="acts only when Python starts"):
        session.fork(env={"PYTHONHASHSEED": "1"})
    session.fork(memory="100m", disk="10m").close()


@pytest.mark.needs_namespaces
@pytest.mark.parametrize(
    ("of_box", "of_session", "words"),
    [
        ({"fresh": True}, {}, "leave out fresh"),
        ({}, {"env": {"PYTHONHASHSEED": "1"}}, "set that variable on the Sandbox"),
    ],
)
def test_an_interpreter_with_no_template_is_refused(of_box, of_session, words):
    with hutch.Sandbox(**of_box) as box, box.session(**of_session) as session:
        with pytest.raises(hutch.CheckpointError, match=words):
            session.checkpoint()
        assert value(session, "1", recover=True) == 1


def test_each_isolation_works_or_says_that_it_does_not(tier_box, request):
    isolation, is_fresh = tier_box.info.isolation, "[fresh" in request.node.name
    words = "leave out fresh" if is_fresh else f"{isolation} isolation has no checkpoints"
    with tier_box.session() as session:
        value(session, "x = 1", recover=True)
        if isolation == "container" and not is_fresh:
            assert session.run("x = 2; 1 / 0", atomic=True).rolled_back
        else:
            for attempt in (session.checkpoint, session.fork, lambda: session.run("x = 2", atomic=True)):
                with pytest.raises(hutch.CheckpointError, match=words):
                    attempt()
        assert value(session, "x") == 1
