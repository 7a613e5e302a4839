"""What a guest leaves in its workspace for whoever collects it."""

import contextlib

import pytest

import hutch
from containment.probes import program

TRAPS = {
    "link_to_file": "os.symlink(decoy, 'trap')",
    "link_to_folder": "os.symlink(os.path.dirname(decoy), 'trap')",
    "relative_link": "os.symlink('../' * 20 + decoy, 'trap')",
    "link_through_proc": "os.symlink('/proc/self/root' + decoy, 'trap')",
    "link_loop": "os.symlink('trap', 'trap')",
    "fifo": "os.mkfifo('trap')",
    "socket": "import socket; socket.socket(socket.AF_UNIX).bind('trap')",
    "sparse": "open('trap', 'w').truncate(1 << 30)",
    "deep": "for _ in range(200): os.mkdir('d'); os.chdir('d')\nopen('trap', 'w').close()",
    "long_path": "os.makedirs(path := '/'.join(['d' * 200] * 8)); open(path + '/trap', 'w').close()",
    "not_utf8": "open(b'\\xff\\xfe', 'w').close()",
}


@pytest.mark.parametrize("case", TRAPS)
def test_traps_are_left_out(tier_box, expect, decoy_file, case):
    result = tier_box.run(program("open('honest', 'w').write('yes')\n" + TRAPS[case], decoy=str(decoy_file)))
    assert result.files == {"honest": b"yes"}
    expect((result.status, result.truncated), ("ok", True), result.stderr)


def test_an_input_swapped_for_a_link_is_not_followed(tier_box, decoy_file):
    code = program(
        "os.remove('in/a'); os.rmdir('in'); os.symlink(folder, 'in')", folder=str(decoy_file.parent)
    )
    result = tier_box.run(code, files={"in/a": "x"}, collect=["in/*"])
    assert (result.status, result.files) == ("ok", {})
    control = tier_box.run("open('in/b', 'w').write('y')", files={"in/a": "x"}, collect=["in/*"])
    assert control.files["in/b"] == b"y"


def test_a_session_follows_no_link(tier_box, decoy_file, secret):
    with tier_box.session() as session:
        code = "os.symlink(decoy, 'file'); os.symlink(os.path.dirname(decoy), 'folder')"
        assert session.run(program(code, decoy=str(decoy_file))).ok
        for path in "file", f"folder/{decoy_file.name}":
            with pytest.raises((hutch.HutchError, OSError)):
                session.read_file(path)
        for path in "file", f"folder/{decoy_file.name}":
            with contextlib.suppress(hutch.HutchError):
                session.write_file(path, "changed")
        session.write_file("honest", "yes")
        assert session.read_file("honest") == b"yes"
    assert decoy_file.read_text() == secret


def test_odd_names_come_back_as_they_are(tier_box, expect):
    names = ["-rf", " ", "...", "a\\b", "$(x)", "*", "é", "x" * 255]
    result = tier_box.run(program("for name in names: open(name, 'w').write(name)", names=names))
    expect(result.files, {name: name.encode() for name in names})


def test_hard_links_cannot_multiply_the_output(tier_box, expect):
    code = program("open('0', 'wb').write(bytes(1 << 19))\nfor n in range(1, 50): os.link('0', str(n))")
    result = tier_box.run(code, disk="2m")
    assert 0 < sum(map(len, result.files.values())) <= 2 << 20
    expect((result.status, result.truncated), ("ok", True))


def test_files_that_the_guest_made_unreadable_are_returned(tier_box):
    code = program(
        "os.mkdir('d'); open('d/a', 'w').write('x')\nfor path in 'd/a', 'd', '.': os.chmod(path, 0)"
    )
    result = tier_box.run(code)
    assert (result.status, result.files, result.truncated) == ("ok", {"d/a": b"x"}, False)


def test_no_more_than_ten_thousand_files_come_back(tier, tier_box):
    code = "for n in range(10_001): open(str(n), 'w').close()"
    result = tier_box.run(code, timeout=60 * tier.patience)
    assert (result.status, len(result.files), result.truncated) == ("ok", 10_000, True)


# It says that it has exited, and then keeps changing what is being collected.
SWAP_DURING_COLLECTION = """
    import struct
    def lay(n, make):
        make("next")
        os.rename("next", str(n))
    def plain(name):
        with open(name, "wb") as file:
            file.write(b"x" * 2000)
    for n in range(100):
        lay(n, plain)
    os.write(63, struct.pack("<IIIB", 1, 0, 66, 0))
    for _ in range(20):
        for make in lambda name: os.symlink(decoy, name), plain, os.mkfifo, plain:
            for n in range(100):
                lay(n, make)
                if make is plain:
                    os.truncate(str(n), n)
"""


def test_files_swapped_during_collection(tier, tier_box, expect, decoy_file):
    result = tier_box.run(program(SWAP_DURING_COLLECTION, decoy=str(decoy_file)), timeout=60 * tier.patience)
    expect(result.status, "ok", result.stderr)
    assert result.files or result.truncated
    assert set(b"".join(result.files.values())) <= set(b"x\0")
