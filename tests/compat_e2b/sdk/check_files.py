import io
import os
from datetime import datetime, timezone

import e2b
import pytest
from common import until


def test_write_and_read(box):
    data = os.urandom(3 << 20) + b"\r\n--"
    written = box.files.write("a/b é.bin", data)
    assert (written.name, written.path) == ("b é.bin", "/home/user/a/b é.bin")
    assert box.files.read("~/a/../a/b é.bin", format="bytes") == data
    box.files.write("/tmp/text", io.StringIO("é" * 1000), gzip=True, use_octet_stream=True)
    box.files.write("/tmp/empty", "")
    assert [box.files.read(f"/tmp/{name}") for name in ("text", "empty")] == ["é" * 1000, ""]
    names = ['q"uote; x', "back\\slash", "/tmp/d/e"]
    box.files.write_files([{"path": name, "data": name} for name in names])
    assert [box.files.read(name) for name in names] == names
    with pytest.raises(e2b.NotFoundException):
        box.files.read("absent")
    with pytest.raises(e2b.InvalidArgumentException, match="directory"):
        box.files.read("a")
    with pytest.raises(e2b.SandboxException, match="Read-only"):
        box.files.write("/etc/new", "")


def test_folders(box):
    assert [box.files.make_dir("d/e") for _ in range(2)] == [True, False]
    box.files.write("d/e/f", "12345")
    box.commands.run("ln -s e d/link; touch d/$'\\xff'")
    info = box.files.get_info("d/e/f")
    assert (info.name, info.type, info.size, info.mode, info.permissions) == (
        "f",
        e2b.FileType.FILE,
        5,
        0o644,
        "-rw-r--r--",
    )
    assert (
        abs(info.modified_time.replace(tzinfo=timezone.utc) - datetime.now(timezone.utc)).total_seconds()
        < 600
    )
    listed = [
        (each.path.removeprefix("/home/user/d/"), each.symlink_target)
        for each in box.files.list("d", depth=2)
    ]
    assert listed == [("e", None), ("e/f", None), ("link", "e"), ("\\udcff", None)]
    assert box.files.list("d")[0].type == e2b.FileType.DIR
    assert box.files.rename("d/e/f", "/tmp/new/g").path == "/tmp/new/g"
    assert [box.files.exists(path) for path in ("d/e/f", "/tmp/new/g", "/tmp/new/g/h")] == [
        False,
        True,
        False,
    ]
    for use in (box.files.list, box.files.get_info, lambda path: box.files.rename(path, "x/y")):
        with pytest.raises(e2b.NotFoundException):
            use("absent")
    with pytest.raises(e2b.InvalidArgumentException):
        box.files.make_dir("/tmp/new/g")
    for _ in range(2):
        box.files.remove("d")
    assert [box.files.exists(path) for path in ("d", "x")] == [False, False]


def test_watching(box, is_async):
    box.files.make_dir("w/sub")
    events = []
    handler = {"on_event": events.append, "timeout": 0} if is_async else {}
    watcher = box.files.watch_dir("w", recursive=True, **handler)

    def wait_for(name, kind):
        def has_come():
            events.extend([] if is_async else watcher.get_new_events())
            return (name, kind) in [(each.name, each.type.value) for each in events]

        until(has_come)

    box.files.write("w/sub/a", "x")
    wait_for("sub/a", "create")
    wait_for("sub/a", "write")
    box.files.rename("w/sub/a", "w/b")
    wait_for("sub/a", "rename")
    box.files.remove("w/b")
    wait_for("b", "remove")
    watcher.stop()
    with pytest.raises(e2b.NotFoundException):
        box.files.watch_dir("absent", **handler)
