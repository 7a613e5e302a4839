"""What `--from` accepts. Nothing here starts skopeo."""

import pytest
import tomli_w

from hutch import OptionError, UnavailableError, image
from hutch.image import _base
from hutch.image._oci import reference, skopeo

DIGEST = "sha256:" + "ab" * 32
PIN = {"format": 1, "reference": "localhost/a:1", "digest": DIGEST, "image-id": DIGEST, "python": "/python3"}


@pytest.fixture(autouse=True)
def _no_skopeo(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.parametrize(
    ("given", "whole"),
    [
        ("python:3.12-slim", "docker.io/library/python:3.12-slim"),
        ("python", "docker.io/library/python:latest"),
        ("docker://python:3", "docker.io/library/python:3"),
        ("docker:27", "docker.io/library/docker:27"),
        ("docker.io/python:3", "docker.io/library/python:3"),
        ("index.docker.io/library/python:3", "docker.io/library/python:3"),
        ("pytorch/pytorch", "docker.io/pytorch/pytorch:latest"),
        (f"python@{DIGEST}", f"docker.io/library/python@{DIGEST}"),
        (f"python:3@{DIGEST}", f"docker.io/library/python:3@{DIGEST}"),
        ("registry.example/a/b-c/d__e:V1.2", "registry.example/a/b-c/d__e:V1.2"),
        ("localhost/app", "localhost/app:latest"),
        ("host:5000/app", "host:5000/app:latest"),
        ("[::1]:5000/app:1", "[::1]:5000/app:1"),
        ("oci:layout", "oci:HERE/layout"),
        ("oci:/my layout/:tag", "oci:/my layout:tag"),
        ("docker-archive:./a.tar:python:3", "docker-archive:HERE/a.tar:python:3"),
    ],
)
def test_expansion(tmp_path, given, whole):
    parsed = reference.parse(given)
    assert str(parsed) == whole.replace("HERE", str(tmp_path))
    assert reference.parse(str(parsed)) == parsed


@pytest.mark.parametrize(
    "given",
    [
        *(
            "",
            " python",
            "Python:3",
            "python:",
            "python:3 4",
            "python:3\n",
            "python:é",
            "--help",
            "a//b",
            "/a",
        ),
        *("./a.tar", "python@sha256:abc", "user:word@host.example/a", "https://host.example/a", "a" * 600),
        *("oci:", "oci:absent", "docker-archive:.", "oci-archive:a.tar", "docker-daemon:python:3", 3),
    ],
)
def test_a_bad_reference_is_refused_before_anything_is_made(home, given):
    with pytest.raises(OptionError, match=r"^from: "):
        image.build("box", from_=given)
    assert not home.exists()


@pytest.mark.parametrize(
    ("host", "plain"),
    [
        *((host, True) for host in ("localhost", "localhost:5000", "127.0.0.1:5000", "[::1]:5000", "[::1]")),
        *(
            (host, False)
            for host in ("docker.io", "localhost.example", "127.0.0.1.example", "192.0.2.1:5000")
        ),
    ],
)
def test_only_loopback_may_go_without_tls(host, plain):
    assert ("--src-tls-verify=false" in skopeo._source(reference.parse(f"{host}/a/b"))) == plain


def test_without_skopeo_the_error_says_how_to_get_it(home):
    with pytest.raises(UnavailableError, match="apt install skopeo"):
        image.build("box", from_="localhost/a")
    assert not home.exists()


def lock_with(tmp_path, base):
    (tmp_path / "pylock.toml").write_text(
        tomli_w.dumps({"lock-version": "1.0", "tool": {"hutch": {"base": base}}})
    )
    return tmp_path / "pylock.toml"


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ({**PIN, "format": 2}, "upgrade hutch"),
        ({**PIN, "digest": "latest"}, "needs a format"),
        ({**PIN, "python": ""}, "needs a format"),
        ({**PIN, "reference": 3}, "not an image reference"),
        ({"format": 1}, "needs a format"),
        ("text", "needs a format"),
    ],
)
def test_a_lock_with_a_bad_base_is_not_built_on_the_host(tmp_path, base, message):
    with pytest.raises(OptionError, match=message):
        image.build("box", lock=lock_with(tmp_path, base))


def test_a_base_and_a_rootfs_exclude_each_other(tmp_path):
    for options in ({"from_": "localhost/a"}, {"lock": lock_with(tmp_path, PIN)}):
        with pytest.raises(OptionError, match="leave out --rootfs"):
            image.build("box", rootfs=tmp_path, **options)


def test_a_scan_of_a_lock_says_that_it_left_out_the_base(tmp_path):
    report = image.scan(requirements=lock_with(tmp_path, PIN))
    assert [(gap.kind, gap.subject) for gap in report.not_checked] == [("system", "localhost/a:1")]


def test_the_variables_that_guests_get():
    kept = ["PATH=/opt/bin", "PYTHON_VERSION=3", "PYTHONPATH=/app", "LD_LIBRARY_PATH=/opt/lib", "A=b=c", "E="]
    dropped = [
        "HOME=/root",
        "https_proxy=x",
        "NO_PROXY=*",
        "PYTHONOPTIMIZE=1",
        "XDG_CACHE_HOME=/c",
        "B",
        "=x",
    ]
    found = _base.guest_variables(kept + dropped)
    assert [f"{name}={value}" for name, value in found.items()] == ["PATH=/hutch/bin:/opt/bin", *kept[1:]]
    assert "/usr/local/bin" in _base.guest_variables([])["PATH"]
    for bad in ("A=\0", "A=\ud800", "A=" + "x" * 40_000):
        with pytest.raises(image.BuildError, match="variables"):
            _base.guest_variables([bad])
