"""What the tests of checkpoints share."""

from pathlib import Path

import tomllib

STATES = tomllib.loads(Path(__file__).with_name("states.toml").read_text())


def value(session, code, **options):
    result = session.run(code, **options)
    assert result.ok, result.to_text()
    return result.value


def assert_kept(box, session, making, using, expected):
    """`using` gives the same in the session, after a rollback, in a fork and after another checkpoint."""
    value(session, making + "\nNone")
    with session.checkpoint() as point:
        assert value(session, using) == expected
        following = value(session, using)
        assert following != expected, "the snippet must change the state"
        session.rollback(point)
        with session.fork() as fork:
            assert value(session, using) == expected
            assert value(fork, using) == expected
            with fork.checkpoint() as later, box.session(checkpoint=later) as third:
                assert value(third, using) == following
