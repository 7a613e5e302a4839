"""The service is the guest's. Here the guest supplies one of its own."""

import time

import pytest

import hutch
from hutch import _wire
from workspace.shells import HEARTBEAT

# It takes the place of the real service, and answers each operation with `answer(number)`. It lives for 60 s.
FAKE_SERVICE = """
import os, signal, struct, sys, time

def frame(kind, body, number=0):
    return struct.pack("<III", len(body), number, kind) + body

def start(*_):
    fd = host._native.receive_socket(63)
    if os.fork():
        return os.close(fd)
    signal.alarm(60)
    with open(fd, "rb") as requests:
        os.write(fd, frame({w.GUEST_READY}, b"3"))
        while header := requests.read(12):
            size, number, kind = struct.unpack("<III", header)
            requests.read(size)
            if kind == {w.OPERATION}:
                os.write(fd, b"".join(frame(kind, body, number) for kind, body in {frames!r}))
    os._exit(0)

host = __import__("_hutch.host", fromlist=["*"])
host._start_service = start
"""
DONE = (_wire.SERVICE_DONE, bytes(3))


def faked(box, *frames, **options):
    session = box.session(**options)
    result = session.run(FAKE_SERVICE.format(w=_wire, frames=frames))
    assert result.ok, result.stderr
    return session


def test_the_fake_service_can_answer(box):
    with faked(box, (_wire.STDOUT, b"fake"), DONE) as session:
        assert session.exec("true").stdout == "fake"


@pytest.mark.slow
def test_a_command_that_is_not_ended_ends_the_session(box):
    with faked(box) as session:
        result = session.exec("true", timeout=0.1)
        assert (result.status, result.session_ended) == ("timeout", True)


def test_output_is_capped_outside(box):
    with faked(box, *[(_wire.STDOUT, b"x" * 900)] * 20, DONE) as session:
        result = session.exec("true", output=1000)
        assert (result.status, len(result.stdout)) == ("output_limit", 1000)


@pytest.mark.parametrize(
    "forged",
    [
        (_wire.RESULT, bytes(56)),
        (_wire.FAILED, bytes(8)),
        (_wire.TOOL_CALL, b"tool\0[[],{}]"),
        (_wire.DENIED, b"host\0forged"),
    ],
)
def test_a_message_that_is_not_the_services_costs_it_its_socket(box, forged):
    with faked(box, forged, DONE) as session:
        result = session.exec("true")
        assert (result.status, result.denied, result.session_ended) == ("crashed", [], False)


def test_files_are_bounded_and_well_named(box):
    with faked(
        box, (_wire.FILE, b"../up\0"), (_wire.FILE, b"/root\0"), (_wire.FILE, b"ok\0"), DONE
    ) as session:
        assert session.list_files("/tmp") == ["ok"]
        assert session.exec("true").files == {}
    with (
        faked(box, (_wire.FILE, b"file\0" + bytes(9000)), DONE, disk="4k") as session,
        pytest.raises(hutch.OptionError, match="too large"),
    ):
        session.read_file("/tmp/a")


@pytest.mark.parametrize("value", [b"[]", b'{"pid": "1"}', b"{", b'[{"name": 1}]'])
def test_nonsense_is_an_error_of_hutchs(box, value):
    with faked(box, (_wire.VALUE, value), DONE) as session:
        for call in session.stat, session.start, session.read_file:
            with pytest.raises(hutch.SandboxError, match="tampered"):
                call("/tmp/a")


def test_it_cannot_keep_the_session_awake_unasked(box):
    with faked(box, (_wire.SERVICE_PROCESS_ENDED, b"\0"), DONE) as session:
        session.write_file("beat", "")
        assert session.run(
            f"import subprocess; subprocess.Popen({HEARTBEAT.format('beat')!r}, shell=True);"
        ).ok
        assert session.exec("true").ok
        before = session.read_file("beat")
        time.sleep(0.3)
        assert session.read_file("beat") == before


def test_a_service_that_was_killed_is_started_again(box):
    with box.session() as session:
        session.run("kept = 1")
        assert session.exec("kill -9 $PPID; sleep 5").status == "crashed"
        assert (session.exec("echo again").stdout, session.run("kept").value) == ("again\n", 1)


def test_answering_without_reading_ends_the_session(box):
    deaf = FAKE_SERVICE.replace("requests.read(size)\n", "time.sleep(0.1); size = 0\n")
    with box.session() as session:
        assert session.run(deaf.format(w=_wire, frames=[DONE])).ok
        with pytest.raises(hutch.SessionEndedError):
            session.write_file("/tmp/a", bytes(8 << 20))
    with faked(box, DONE) as session:
        session.write_file("/tmp/a", bytes(8 << 20))


def test_what_grows_during_short_requests_is_counted():
    grow = """
import threading, time
def grow(held=[]):
    time.sleep(0.2)
    while len(held) < 400:
        held.append(b"x" * (256 << 10))
        time.sleep(0.0003)
    open("done", "w")
threading.Thread(target=grow).start()
"""
    with hutch.Sandbox(memory="256m", total_memory="64m") as box, box.session() as session:
        session.exec("true")
        session.run(grow)
        with pytest.raises(hutch.SessionEndedError):
            while not session.list_files():
                session.stat("/bin")
