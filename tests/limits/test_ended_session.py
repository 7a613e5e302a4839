"""The folders of a session that ended at a limit are listed from outside it."""

import dataclasses

import pytest

import hutch


def test_the_listing_is_the_services_and_follows_no_link(box, tmp_path):
    def listing(path):
        return [dataclasses.replace(each, modified=int(each.modified)) for each in session.list_dir(path)]

    (tmp_path / "decoy").touch()
    with box.session(memory="64m") as session:
        assert session.exec(f"mkdir d; echo x >d/b; chmod 750 d/b; mkfifo d/a; ln -s {tmp_path} out").ok
        before = [listing("."), listing("d")]
        assert [(each.name, each.kind) for each in before[0]] == [("d", "folder"), ("out", "link")]
        assert session.run("import time; held = b'x' * (200 << 20); time.sleep(20)").session_ended
        assert [listing("."), listing("d")] == before
        for path in ("out", "out/.", "..", str(tmp_path)):
            with pytest.raises((hutch.OptionError, hutch.SessionEndedError)):
                session.list_dir(path)
        with pytest.raises(FileNotFoundError):
            session.list_dir("absent")
