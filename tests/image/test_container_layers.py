"""Layers, stacked into a tree. Every hostile one aims at a decoy of the test's own."""

import gzip
import os
import stat
import tarfile
import types
from pathlib import Path
from tempfile import mkdtemp

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hutch.image import BuildError
from hutch.image._oci import layer, space, tree
from image.containers import digest, entry, file, folder, hard_link, link, tar

MIB = 1 << 20


def unpack(scratch, *layers, max_mb=None):
    scratch = Path(mkdtemp(dir=scratch))
    (scratch / "contents").mkdir()
    allowance = space.Allowance(scratch, max_mb, sum(map(len, layers)))
    stack = tree.Tree(scratch / "contents", allowance)
    for data in layers:
        (scratch / "blob").write_bytes(data)
        with layer.open_layer(scratch / "blob", allowance) as opened:
            stack.add(opened)
            opened.digest()
    stack.write(scratch / "root")
    return scratch / "root"


def listing(root):
    def describe(path):
        return f"-> {os.readlink(path)}" if path.is_symlink() else "/" if path.is_dir() else path.read_text()

    paths = [Path(parent, name) for parent, folders, files in os.walk(root) for name in folders + files]
    return {str(path.relative_to(root)): describe(path) for path in paths}


@pytest.fixture
def decoy(tmp_path):
    """A folder outside the image, which must be as it was when the test ends."""
    (tmp_path / "decoy").mkdir()
    (tmp_path / "decoy/secret").write_text("kept")
    before = (tmp_path / "decoy/secret").stat()
    yield tmp_path / "decoy"
    after = (tmp_path / "decoy/secret").stat()
    assert (after.st_ctime_ns, after.st_nlink) == (before.st_ctime_ns, 1)
    assert listing(tmp_path / "decoy") == {"secret": "kept"}


LOWER = tar(folder("."), file("./a/old", "1"), file("a/b/old", "2"), file("/f", "3"), link("l", "a"))
BEFORE = {"a": "/", "a/old": "1", "a/b": "/", "a/b/old": "2", "f": "3", "l": "-> a"}
STACKED = {
    "a file is replaced": ([file("f", "new")], {"f": "new"}, []),
    "a whiteout of a file": ([file(".wh.f")], {}, ["f"]),
    "a whiteout of a folder": ([file("a/.wh.b")], {}, ["a/b", "a/b/old"]),
    "a whiteout of a link spares its target": ([file(".wh.l")], {}, ["l"]),
    "a whiteout of nothing": ([file(".wh.absent")], {}, []),
    "a whiteout spares its own layer": ([file("f", "new"), file(".wh.f")], {"f": "new"}, []),
    "a late whiteout of a folder": ([file("a/b/n"), file("a/.wh.b")], {"a/b/n": ""}, ["a/b/old"]),
    "an opaque folder": ([file("a/.wh..wh..opq"), file("a/n")], {"a/n": ""}, ["a/old", "a/b", "a/b/old"]),
    "a late opaque mark": ([file("a/b/n"), file("a/.wh..wh..opq")], {"a/b/n": ""}, ["a/old", "a/b/old"]),
    "folders merge": ([folder("a"), file("a/n")], {"a/n": ""}, []),
    "a file replaces a folder": ([file("a/b", "new")], {"a/b": "new"}, ["a/b/old"]),
    "a folder replaces a link": ([folder("l"), file("l/n")], {"l": "/", "l/n": ""}, []),
    "a file replaces a link": ([file("l", "new")], {"l": "new"}, []),
    "a path through a link in the image": ([file("l/b/n")], {"a/b/n": ""}, []),
    "a hard link to a lower layer": ([hard_link("h", "./a/old")], {"h": "1"}, []),
    "a hard link keeps its content": ([hard_link("h", "f"), file("f", "new")], {"h": "3", "f": "new"}, []),
    "a hard link to a link": ([hard_link("h", "l")], {"h": "-> a"}, []),
    "usual links": (
        [link("a/m", "/proc/x"), link("a/u", "../f")],
        {"a/m": "-> /proc/x", "a/u": "-> ../f"},
        [],
    ),
    "a name that is not UTF-8": ([file("\udcff")], {"\udcff": ""}, []),
    "the usual devices are left out": (
        [entry("dev/null", tarfile.CHRTYPE, devmajor=1, devminor=3), entry("run/initctl", tarfile.FIFOTYPE)],
        {},
        [],
    ),
}


@pytest.mark.parametrize("case", STACKED)
def test_stacking(tmp_path, case):
    upper, changed, gone = STACKED[case]
    expected = {name: value for name, value in {**BEFORE, **changed}.items() if name not in gone}
    assert listing(unpack(tmp_path, LOWER, tar(*upper))) == expected


@pytest.mark.parametrize("compress", [bytes, gzip.compress, layer.zstd.compress], ids=["tar", "gzip", "zstd"])
def test_each_compression_and_the_digest(tmp_path, compress):
    assert listing(unpack(tmp_path, compress(LOWER), compress(tar()))) == BEFORE
    (tmp_path / "blob").write_bytes(compress(LOWER))
    with layer.open_layer(tmp_path / "blob", space.Allowance(tmp_path, None)) as opened:
        assert len(list(opened.entries())) == 5
        assert opened.digest() == digest(LOWER)


def test_modes_owners_and_times(tmp_path):
    entries = [
        file("setuid", mode=0o6777, uid=4321, mtime=1234),
        file("private", mode=0o400, mtime=-5),
        folder("closed", mode=0),
        file("closed/inner", mode=0),
        folder("tmp", mode=0o1777),
    ]
    root = unpack(tmp_path, tar(*entries))
    found = {name: (root / name).stat() for name in listing(root)}
    assert {name: stat.S_IMODE(status.st_mode) for name, status in found.items()} == {
        "setuid": 0o755,
        "private": 0o600,
        "closed": 0o700,
        "closed/inner": 0o600,
        "tmp": 0o755,
    }
    assert {status.st_uid for status in found.values()} == {os.geteuid()}
    assert (found["setuid"].st_mtime, found["private"].st_mtime) == (1234, 0)


HOSTILE = {
    "dots": (lambda d: [file("../../decoy/secret")], "has .. in its path"),
    "dots in the middle": (lambda d: [file("a/../../../decoy/new")], "has .. in its path"),
    "dots in an extended header": (
        lambda d: [file("plain", pax_headers={"path": "../../decoy/new"})],
        "has .. in its path",
    ),
    "a write through an absolute link": (lambda d: [link("x", d), file("x/secret")], "through the link"),
    "a whiteout through a link": (lambda d: [link("x", d), file("x/.wh.secret")], "through the link"),
    "an opaque mark through a link": (lambda d: [link("x", d), file("x/.wh..wh..opq")], "through the link"),
    "a link that climbs out": (lambda d: [link("x", "../../decoy")], "outside the image"),
    "an absolute link that climbs": (lambda d: [link("x", "/../../decoy")], "outside the image"),
    "a link that climbs from another": (lambda d: [link("a/up", ".."), link("a/up/x", "../y")], "outside"),
    "a chain that climbs out": (
        lambda d: [link("here", "."), link("x", "here/here/../../decoy"), file("x/secret")],
        "leads through '..'",
    ),
    "a link that a hard link moves": (
        lambda d: [link("a/b/x", "../../decoy"), hard_link("y", "a/b/x")],
        "outside",
    ),
    "a loop of links": (lambda d: [link("x", "y"), link("y", "x"), file("x/new")], "through the link"),
    "a write through a file": (lambda d: [file("f/new")], "not a folder"),
    "a hard link to the host": (lambda d: [hard_link("x", d / "secret")], "not a file of the image"),
    "a hard link with dots": (lambda d: [hard_link("x", "../../decoy/secret")], "not a file of the image"),
    "a hard link through a link": (lambda d: [link("x", d), hard_link("y", "x/secret")], "not a file of"),
    "a hard link to a folder": (lambda d: [hard_link("x", "a")], "not a file of the image"),
    "a whiteout of the parent": (lambda d: [file(".wh...")], "names no file"),
    "a file in a whiteout": (lambda d: [file(".wh.a/new")], "inside a whiteout"),
    "a link for the root": (lambda d: [link(".", d)], "replace the root"),
    "a character device": (lambda d: [entry("dev/x", tarfile.CHRTYPE, devmajor=1, devminor=3)], "a device"),
    "a device with a usual name": (lambda d: [entry("dev/null", tarfile.CHRTYPE, devmajor=1)], "a device"),
    "a block device": (lambda d: [entry("dev/null", tarfile.BLKTYPE, devmajor=1, devminor=3)], "a device"),
    "a FIFO": (lambda d: [entry("etc/os-release", tarfile.FIFOTYPE)], "a FIFO"),
    "a deep path": (lambda d: [file("d/" * 101 + "f")], "too deep"),
    "a deep path by way of a link": (
        lambda d: [folder("d/" * 90), link("x", "d/" * 90), file("x/" + "d/" * 90 + "f")],
        "too deep",
    ),
    "a long name": (lambda d: [file("n" * 256)], "too long"),
    "a NUL in a name": (lambda d: [file("x", pax_headers={"path": "a\0b"})], "not valid"),
    "a link with no target": (lambda d: [link("x", "")], "not valid"),
    "a huge header": (lambda d: [file("x", pax_headers={"comment": "x" * MIB})], "header is too large"),
    "a negative size": (lambda d: [file("x", pax_headers={"size": "-512"})], "damaged|not a whole"),
    "a sparse file": (
        lambda d: [file("x", pax_headers={"GNU.sparse.map": "0,0", "GNU.sparse.size": "9"})],
        "sparse",
    ),
}


@pytest.mark.parametrize("apart", [False, True], ids=["one layer", "a layer each"])
@pytest.mark.parametrize("case", HOSTILE)
def test_a_hostile_layer_is_refused(tmp_path, decoy, case, apart):
    make, message = HOSTILE[case]
    layers = map(tar, make(decoy)) if apart else [tar(*make(decoy))]
    with pytest.raises(BuildError, match=message):
        unpack(tmp_path, LOWER, *layers)


def test_a_path_of_the_host_means_the_same_path_in_the_image(tmp_path, decoy):
    secret = decoy / "secret"
    root = unpack(tmp_path, tar(file(str(secret), "new"), link("x", secret), file("x", "new")))
    assert ((root / secret.relative_to("/")).read_text(), (root / "x").read_text()) == ("new", "new")


NAMES = st.lists(st.sampled_from(["a", "b", ".", ".wh.a", ".wh..wh..opq", "secret"]), min_size=1, max_size=3)
TARGETS = st.lists(st.sampled_from(["a", "b", ".", "..", "decoy", "secret"]), min_size=1, max_size=4)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from([file, link, hard_link]), NAMES, TARGETS | st.none()), max_size=5))
def test_any_layers_are_unpacked_or_refused(tmp_path, decoy, steps):
    layers = [tar(make("/".join(name), "/".join(to) if to else str(decoy))) for make, name, to in steps]
    try:
        root = unpack(tmp_path, *layers)
    except BuildError:
        return
    assert not any(Path(name).name.startswith(".wh.") for name in listing(root))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"not a tar archive" * 100, "not a whole tar archive"),
        (gzip.compress(LOWER)[:-20], "not a whole tar archive"),
        (layer.zstd.compress(LOWER)[:-20], "not a whole tar archive"),
        (tar(file("f", "x" * 2000))[:1500], "ends in the middle of a file"),
        (LOWER[:512] + b"?" + LOWER[513:], "damaged header"),
        (file("x", pax_headers={"a": "b"})[0].tobuf()[:-512] * 2000, "too large|not a whole"),
    ],
    ids=["text", "cut gzip", "cut zstd", "cut file", "bad checksum", "endless headers"],
)
def test_a_damaged_layer_is_refused(tmp_path, data, message):
    with pytest.raises(BuildError, match=message):
        unpack(tmp_path, data)


def test_a_huge_file_is_refused_before_any_of_it_is_written(tmp_path):
    with pytest.raises(BuildError, match=r"more than 256 MiB; .* max_base_mb"):
        unpack(tmp_path, entry("zeros", size=257 * MIB)[0].tobuf())
    assert not list(tmp_path.glob("*/contents/*"))


BOMBS = {
    "a file": lambda: [tar(entry("zeros", data=bytes(2 * MIB)))],
    "layers together": lambda: [tar(entry("zeros", data=bytes(MIB // 2)))] * 4,
    "empty files": lambda: [tar(*(file(str(number)) for number in range(500)))],
    "implied folders": lambda: [tar(*(file(f"{number}/" + "d/" * 90 + "f") for number in range(5)))],
    "headers": lambda: [tar(*[file("x", pax_headers={"comment": "x" * 100_000})] * 20)],
    "hard links": lambda: [
        tar(entry("a", data=bytes(MIB // 2)), *(hard_link(str(n), "a") for n in range(30)))
    ],
    "padding": lambda: [tar() + bytes(2 * MIB)],
}


@pytest.mark.parametrize("case", BOMBS)
def test_everything_counts_towards_the_size(tmp_path, case):
    layers = [gzip.compress(data, 1) for data in BOMBS[case]()]
    with pytest.raises(BuildError, match="more than 1 MiB"):
        unpack(tmp_path, *layers, max_mb=1)
    assert unpack(tmp_path, *layers, max_mb=3).is_dir()


def test_the_number_of_files_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "_MAX_ENTRIES", 4)
    assert unpack(tmp_path, tar(file("a/b"), file("c/d"))).is_dir()
    with pytest.raises(BuildError, match="limit of 4 files"):
        unpack(tmp_path, tar(file("a/b"), file("c/d"), file("e")))


@pytest.mark.parametrize(
    ("max_mb", "download_mb", "free_mb", "expected_mb", "advice"),
    [
        (None, None, 10**6, 20 << 10, "max_base_mb"),
        (None, 10, 10**6, 756, "max_base_mb"),
        (None, 5000, 10**6, 20 << 10, "max_base_mb"),
        (30000, 10, 10**6, 30000, "max_base_mb"),
        (30000, 10, 1000, 744, "all the room"),
    ],
)
def test_the_limit_on_size(monkeypatch, max_mb, download_mb, free_mb, expected_mb, advice):
    monkeypatch.setattr(space.shutil, "disk_usage", lambda _: types.SimpleNamespace(free=free_mb * MIB))
    allowance = space.Allowance(Path(), max_mb, download_mb and download_mb * MIB)
    allowance.spend(expected_mb * MIB)
    with pytest.raises(BuildError, match=advice):
        allowance.spend(1)
