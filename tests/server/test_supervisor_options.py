"""The launcher sends OPEN, then gives the connection to the server, which must not change the options."""

import contextlib

import pytest

from hutch import OptionError, _options, _wire
from hutch._answer import Answer
from hutch._supervisor import Supervisor

PROBE = b"import os; print(os.environ.get('OPENED_BY'), os.path.exists('/decoy'))"


@pytest.fixture
def process():
    with contextlib.closing(Supervisor({"env": {"OPENED_BY": "launcher"}})) as supervisor:
        yield supervisor.start()


def run_probe(channel, *more):
    """Returns the kinds of the frames that came back, and the output."""
    request, frames, answer = list(more), [], Answer()
    _wire.add_field(request, "code", PROBE)
    channel.send(_wire.RUN, request)
    while not frames or not answer.take(*frames[-1]):
        frames.append(channel.receive())
    output = b"".join(body for kind, _, body in frames if kind == _wire.STDOUT)
    return {kind for kind, _, _ in frames}, output


@pytest.mark.parametrize("is_new_connection", [False, True])
def test_a_second_open_changes_nothing(process, tmp_path, is_new_connection):
    second = _options.settings({"env": {"OPENED_BY": "server"}, "mounts": {tmp_path: "/decoy"}})
    with contextlib.closing(process.connect() if is_new_connection else process.idle.pop()) as channel:
        channel.send(_wire.OPEN, second)
        assert run_probe(channel) == ({_wire.STDOUT, _wire.RESULT}, b"launcher False\n")


@pytest.mark.parametrize("option", [{"mounts": {".": "/decoy"}}, {"allow_hosts": ["localhost"]}])
def test_a_run_cannot_set_the_sandboxs_options(process, option):
    with pytest.raises(OptionError, match="set on the Sandbox"):
        run_probe(process.idle[0], *_options.settings(option))
