"""Terminals, watchers and the other options of `start`, through all four clients."""

import gzip

import pytest

import hutch
from clients.driving import PATIENCE_S
from support import host


@pytest.fixture
def session(client):
    with client.session() as session:
        yield session


def read_until(process, wanted):
    text = ""
    while wanted not in text:
        more = process.read(PATIENCE_S)
        assert more, text
        text += more
    return text


def test_a_terminal_has_a_size_and_control_keys(session):
    code = "import os\nwhile input(): print(*os.get_terminal_size(), os.tcgetpgrp(0) == os.getpid())"
    if not host.has_namespaces():
        with pytest.raises(hutch.OptionError, match="cannot start"):
            session.start(["python", "-c", code], terminal=True)
        return
    process = session.start(["python", "-c", code], terminal=True, columns=100)
    process.write("a\n")
    read_until(process, "100 24 True\r\n")
    process.resize(120, 40)
    process.write("a\n")
    read_until(process, "120 40 True\r\n")
    process.write("\x03")
    assert (process.wait(PATIENCE_S), "KeyboardInterrupt" in process.read()) == (-2, True)
    counter = session.start("cat >/dev/null; seq 2000", terminal=True)
    counter.close_stdin()
    assert (counter.wait(PATIENCE_S), counter.read().split()) == (0, [str(n + 1) for n in range(2000)])


def test_a_process_can_be_given_its_input_and_keep_its_output(session):
    data = bytes(range(256)) * 2000
    dropping, keeping = (session.start("cat", stdin=data, output="2k", keep_output=k) for k in (False, True))
    assert (dropping.wait(PATIENCE_S), dropping.truncated, keeping.poll()) == (0, True, None)
    with pytest.raises(hutch.OptionError, match="not started with a terminal"):
        keeping.resize(10, 10)
    assert b"".join(iter(lambda: keeping.read_bytes(PATIENCE_S)[0], b"")) == data


def test_a_watcher_reports_each_kind_of_change(session):
    session.exec("mkdir d; echo 1 >d/written; echo 22 >d/renamed; touch d/removed d/mode")
    with session.watch("d") as flat, session.watch("d", recursive=True) as deep:
        assert flat.read() == []
        session.exec(
            "cd d; echo 2 >>written; mv renamed to; chmod 600 mode; mkdir s; echo >s/new; rm removed"
        )
        direct = [("renamed", "renamed"), ("removed", "removed"), ("mode", "mode_changed"), ("s", "created")]
        direct += [("to", "created"), ("written", "written")]
        assert flat.read() == [hutch.FileEvent(*each) for each in direct]
        assert {(e.path, e.kind) for e in deep.read()} == {
            *direct,
            ("s/new", "created"),
            ("s/new", "written"),
        }
        session.start("sleep 0.1; touch d/late")
        assert flat.read(PATIENCE_S) == [hutch.FileEvent("late", "created")]
    with pytest.raises(hutch.OptionError, match="cannot read from watcher"):
        flat.read()
    with pytest.raises(FileNotFoundError):
        session.watch("absent")
    with pytest.raises(NotADirectoryError):
        session.watch("d/to")


def test_a_folder_is_listed_to_a_depth_and_gzip_is_unpacked(session):
    session.write_file("a/b/c", gzip.compress(b"packed"), gzip=True)
    with pytest.raises(hutch.OptionError, match="not valid gzip"):
        session.write_file("a/b/c", gzip.compress(b"other")[:-3], gzip=True)
    session.exec("ln -s a link")
    assert session.read_file("a/b/c") == b"packed"
    found = [(each.name, each.target_kind) for each in session.list_dir(depth=2)]
    assert found == [("a", None), ("a/b", None), ("link", "folder")]
    assert [each.name for each in session.list_dir("a", depth=9)] == ["b", "b/c"]
