import os

import pytest

import hutch
from workspace.shells import ON_EVERY_TIER_WITH_PROCESSES

pytestmark = ON_EVERY_TIER_WITH_PROCESSES
DATA = bytes(range(256))


def test_the_usual_operations(session):
    session.write_file("/tmp/a/b/é.bin", DATA)
    session.write_file("/tmp/a/b/é.bin", "!", append=True)
    session.make_dir("/tmp/a/empty")
    session.make_dir("/tmp/a/empty")
    assert session.read_file("/tmp/a/b/é.bin") == DATA + b"!"
    assert session.read_file("/tmp/a/b/é.bin", offset=255, size=9) == b"\xff!"
    assert session.list_files("/tmp/a") == ["b/é.bin"]
    assert [(each.name, each.kind) for each in session.list_dir("/tmp/a")] == [
        ("b", "folder"),
        ("empty", "folder"),
    ]
    session.rename("/tmp/a", "moved")
    about = session.stat("/workspace/moved/b/é.bin")
    assert (about.name, about.kind, about.size, about.mode, about.target) == (
        "é.bin",
        "file",
        257,
        0o644,
        None,
    )
    assert session.run("open('moved/b/é.bin', 'rb').read()").value == DATA + b"!"
    session.remove("moved/empty")
    session.remove("moved", recursive=True)
    assert session.list_dir() == []
    assert session.read_file("/bin/sh", size=4) == b"\x7fELF"


def test_the_usual_errors(session):
    session.write_file("folder/file", "kept")
    session.exec("mkfifo pipe")
    for error, cause, call, *arguments in [
        (FileNotFoundError, 'read "/tmp/no"', session.read_file, "/tmp/no"),
        (FileNotFoundError, 'find "no"', session.stat, "no"),
        (FileNotFoundError, '"no" to "yes"', session.rename, "no", "yes"),
        (FileNotFoundError, 'list "no"', session.list_files, "no"),
        (IsADirectoryError, "folder", session.read_file, "folder"),
        (IsADirectoryError, "folder", session.write_file, "folder", ""),
        (NotADirectoryError, "folder/file", session.list_dir, "folder/file"),
        (FileExistsError, "folder/file", session.make_dir, "folder/file"),
        (PermissionError, "/usr/lib/hutch-test", session.write_file, "/usr/lib/hutch-test", ""),
        (ValueError, "not empty", session.remove, "folder"),
        (ValueError, "not a regular file", session.read_file, "pipe"),
        (ValueError, "not a regular file", session.write_file, "pipe", ""),
        (ValueError, "empty", session.stat, ""),
    ]:
        with pytest.raises(error, match=cause) as caught:
            call(*arguments)
        assert isinstance(caught.value, hutch.OptionError)
    assert session.read_file("folder/file") == b"kept"


def test_links_lead_where_they_lead_the_guest(session):
    session.exec('echo old > "${TMPDIR:-/tmp}/real"; ln -s "${TMPDIR:-/tmp}/real" link; ln -s no broken')
    assert session.read_file("link") == b"old\n"
    session.write_file("link", "new")
    assert session.read_file("/tmp/real") == b"new"
    assert (session.stat("link").kind, session.stat("broken").target) == ("file", "no")
    session.remove("link", recursive=True)
    assert session.stat("/tmp/real").size == 3


def test_rewriting_a_script_keeps_it_executable(session):
    session.exec("echo old > script; chmod 750 script")
    session.write_file("script", "#!/bin/sh\necho new")
    assert (session.exec(["./script"]).stdout, session.stat("script").mode) == ("new\n", 0o750)


def test_large_files_go_in_parts(session, tmp_path):
    (tmp_path / "in").write_bytes(data := os.urandom(9 << 20))
    session.upload(tmp_path / "in", "/tmp/large")
    session.download("/tmp/large", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == data
    with pytest.raises(hutch.OptionError, match="max_bytes"):
        session.download("/tmp/large", tmp_path / "out", max_bytes=1000)
    assert sorted(os.listdir(tmp_path)) == ["in", "out"] and (tmp_path / "out").read_bytes() == data


def test_a_full_disk_does_not_cost_the_old_file(tier_box):
    with tier_box.session(disk="1m") as session:
        session.write_file("/tmp/file", "old")
        with pytest.raises(hutch.OptionError, match="raise disk"):
            session.write_file("/tmp/file", bytes(2 << 20))
        assert (session.read_file("/tmp/file"), session.list_files("/tmp")) == (b"old", ["file"])


def test_files_outlast_a_limit_until_the_session_is_closed(tier_box, tmp_path):
    with tier_box.session(memory="64m") as session:
        session.run("open('work', 'w').write('hours')")
        result = session.run("import time; hog = b'x' * (200 << 20); time.sleep(20)")
        assert (result.status, result.session_ended) == ("memory_limit", True)
        for refused in (
            lambda: session.run("1"),
            lambda: session.exec("true"),
            lambda: session.write_file("a", ""),
        ):
            with pytest.raises(hutch.SessionEndedError, match="memory_limit"):
                refused()
        assert (session.list_files(), session.read_file("work")) == (["work"], b"hours")
        session.download("work", tmp_path / "saved")
        assert (tmp_path / "saved").read_text() == "hours"
    with pytest.raises(hutch.SessionEndedError):
        session.read_file("work")
