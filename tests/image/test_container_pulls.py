"""Pulls that must fail, and leave nothing behind. The images here are tiny, and have no real Python."""

import gzip
import os
import shutil
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from hutch import OptionError, image
from hutch.image import BuildError
from hutch.image._oci import skopeo
from image.containers import Layout, digest, entry, file, link, only_loopback, registry, skopeo_copy, tar
from support import HUTCH, wait_until
from support.images import QuietFiles, serve, wheel

pytestmark = pytest.mark.slow

MIB = 1 << 20
# This error comes only after the whole image has been fetched and unpacked.
UNPACKED = "there is no python3"


@pytest.fixture(autouse=True)
def closed_port(tmp_path, home):
    with only_loopback(tmp_path) as address:
        yield address
    assert {path.resolve() for path in home.glob("images/[!.]*")} == set(home.glob("images/.store/*"))


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path / "layout")


def tiny(layout, *entries, **options):
    made = layout.image([layout.layer(tar(file("etc/motd"))), layout.layer(tar(*entries))], **options)
    layout.name(latest=made)
    return made


@pytest.fixture
def host(tmp_path):
    (tmp_path / "storage").mkdir()
    with registry(tmp_path / "storage") as address:
        yield address


def test_a_hostile_layer_from_a_registry_is_refused_and_the_old_image_stays(layout, host, wheels, tmp_path):
    wheel(wheels, "a", "1")
    old = image.build("box", ["a"])
    (tmp_path / "decoy").mkdir()
    tiny(layout, link("x", tmp_path / "decoy"), file("x/new"))
    skopeo_copy("oci:layout", f"docker://{host}/bad")
    with pytest.raises(BuildError, match=r"layer 2 of .*/bad:latest: 'x/new' leads through the link"):
        image.build("box", from_=f"{host}/bad")
    assert (image.show("box"), image.verify("box"), os.listdir(tmp_path / "decoy")) == (old, [], [])


def test_a_compression_bomb_is_refused(layout):
    header = entry("zeros", size=512 * MIB)[0].tobuf()
    bomb = layout.layer(b"")
    bomb |= layout.blob("layer.v1.tar+gzip", gzip.compress(header) + gzip.compress(bytes(MIB)) * 513)
    layout.name(latest=layout.image([bomb]))
    with pytest.raises(BuildError, match=r"layer 1 .* takes more than 2\d\d MiB"):
        image.build("box", from_="oci:layout")


def test_the_program_of_an_image_runs_only_in_a_sandbox(layout, tmp_path):
    marker = tmp_path / "ran"
    source = f'#include <stdio.h>\nint main() {{ fopen("{marker}", "w"); fputs("I ran", stderr); return 1; }}'
    subprocess.run(["gcc", "-static", "-o", "fake", "-xc", "-"], input=source, text=True, check=True)
    fake = entry("usr/local/bin/python3", data=Path("fake").read_bytes(), mode=0o755)
    tiny(layout, fake, file("usr/local/lib/python3.12/os.py"))
    with pytest.raises(BuildError, match="I ran"):
        image.build("box", from_="oci:layout")
    assert not marker.exists()
    subprocess.run(["./fake"], capture_output=True)
    assert marker.exists()


def test_a_link_to_the_hosts_python_is_not_followed(layout):
    assert os.path.exists("/usr/bin/python3")
    tiny(layout, link("usr/local/bin/python3", "/usr/bin/python3"))
    with pytest.raises(OptionError, match=UNPACKED):
        image.build("box", from_="oci:layout")
    with pytest.raises(OptionError, match="python: /usr/bin/python3 is not in oci:"):
        image.build("box", from_="oci:layout", python="/usr/bin/python3")


def test_an_image_for_another_platform(layout):
    other = tiny(layout, architecture="s390x")
    with pytest.raises(BuildError, match="it is for 'linux/s390x'"):
        image.build("box", from_="oci:layout")
    layout.name(latest=layout.index(other))
    with pytest.raises(BuildError, match="no image found in image index for architecture"):
        image.build("box", from_="oci:layout")


def test_a_layer_that_is_not_the_one_named(layout):
    made = tiny(layout, file("a"))
    layout.file_of(layout.read(made)["layers"][1]).write_bytes(gzip.compress(tar(file("b"))))
    with pytest.raises(BuildError, match=r"(?i)digest did not match"):
        image.build("box", from_="oci:layout")
    layout.name(latest=layout.image([{**layout.layer(tar()), "annotations": {"diff-id": digest(b"other")}}]))
    with pytest.raises(BuildError, match=r"layer 1 .* digest is not the one in the image's configuration"):
        image.build("box", from_="oci:layout")


def test_zstd_layers(layout):
    tiny(layout)
    skopeo_copy("--dest-compress-format=zstd", "--dest-compress", "oci:layout", "oci:zstd")
    assert any(b"tar+zstd" in blob.read_bytes() for blob in Path("zstd/blobs/sha256").iterdir())
    with pytest.raises(OptionError, match=UNPACKED):
        image.build("box", from_="oci:zstd")


def test_what_is_not_there(layout, host, tmp_path):
    tiny(layout)
    (tmp_path / "notes.tar").write_bytes(tar(file("notes")))
    for reference, cause in {
        f"{host}/absent": "manifest unknown",
        "oci:layout:absent": "no descriptor found",
        "oci:.": "index.json",
        "docker-archive:notes.tar": "manifest.json",
    }.items():
        with pytest.raises(BuildError, match=f"^cannot get .*{cause}"):
            image.build("box", from_=reference)


def test_the_users_registry_settings_apply(layout, host, closed_port, tmp_path):
    tiny(layout)
    skopeo_copy("oci:layout", f"docker://{host}/app")
    with pytest.raises(BuildError, match="connection refused"):
        image.build("box", from_=f"{closed_port}/app")
    settings = f'[[registry]]\nprefix = "{closed_port}"\nlocation = "{host}"\ninsecure = true\n'
    (tmp_path / ".config/containers/registries.conf").write_text(settings)
    with pytest.raises(OptionError, match=UNPACKED):
        image.build("box", from_=f"{closed_port}/app")


def test_a_registry_that_needs_a_login(layout, tmp_path):
    (tmp_path / "storage").mkdir()
    (tmp_path / "users").write_text(
        "me:$2b$04$qtYNEial8BCK4wlvAQeph.yVeEvHC5EJU6FKIjkmub6Sg.baVNiye\n"
    )  # The password is "word".
    tiny(layout)
    auth = {"htpasswd": {"realm": "tests", "path": str(tmp_path / "users")}}
    with registry(tmp_path / "storage", auth=auth) as host:
        skopeo_copy("--dest-creds=me:word", "oci:layout", f"docker://{host}/private")
        with pytest.raises(BuildError, match=f"skopeo login {host}"):
            image.build("box", from_=f"{host}/private")
        subprocess.run(["skopeo", "login", "--tls-verify=false", "-u", "me", "-p", "word", host], check=True)
        with pytest.raises(OptionError, match=UNPACKED):
            image.build("box", from_=f"{host}/private")


def test_a_trust_policy_is_obeyed_and_none_is_needed(layout, tmp_path, monkeypatch):
    tiny(layout)
    (tmp_path / "skopeo").write_text(f'#!/bin/sh\nexec {shutil.which("skopeo")} --policy=trust.json "$@"\n')
    (tmp_path / "skopeo").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(OptionError, match=UNPACKED):
        image.build("box", from_="oci:layout")
    for text, cause in {
        '{"default": [{"type": "reject"}]}': "rejected by policy",
        "{": "trust policy",
    }.items():
        (tmp_path / "trust.json").write_text(text)
        with pytest.raises(BuildError, match=cause):
            image.build("box", from_="oci:layout")


@contextmanager
def stalling_registry(layout, sent_bytes):
    """Sends that much of the last layer, and then waits. Yields a reference, and an event for a hang-up."""
    made = tiny(layout, file("a"))
    last, hung_up = layout.read(made)["layers"][-1], threading.Event()

    class Handler(QuietFiles):
        def do_GET(self):
            name = self.path.rpartition("/")[2]
            self.send_response(200)
            self.send_header("Content-Type", made["mediaType"])
            self.end_headers()
            if name == last["digest"]:
                self.connection.settimeout(60)
                with suppress(ConnectionError):
                    self.wfile.write(os.urandom(sent_bytes))
                    self.rfile.read(1)
                hung_up.set()
            elif name:
                self.wfile.write(layout.file_of(made if name == "latest" else {"digest": name}).read_bytes())

        def handle(self):
            if self.rfile.peek(1).startswith(b"G"):  # skopeo tries TLS first
                super().handle()

    with serve(layout.path, Handler) as url:
        yield f"{url.removeprefix('http://')}/slow", hung_up


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda n: n.name)
def test_an_interrupted_pull_leaves_nothing(layout, home, wheels, number):
    wheel(wheels, "a", "1")
    old = image.build("box", ["a"])
    before = skopeo.size_of(home / "images")
    with stalling_registry(layout, 2 * MIB) as (reference, hung_up):
        command = ["env", "--default-signal=INT", HUTCH, "image", "build", "box", "--from", reference]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as build:
            wait_until(lambda: skopeo.size_of(home / "images") > before + MIB)
            build.send_signal(number)
            assert "Traceback" not in build.stderr.read()
        assert hung_up.wait(30)
    assert build.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert (image.list_images(), image.verify("box")) == ([old], [])
    if number == signal.SIGKILL:
        image.build("other", ["a"])  # The next build or removal frees the space.
    assert skopeo.size_of(home / "images") < before + MIB


def test_a_registry_that_sends_more_than_it_declared(layout):
    with stalling_registry(layout, 4 * MIB) as (reference, _), pytest.raises(BuildError, match="than 1 MiB"):
        image.build("box", from_=reference, policy=image.Policy(max_base_mb=1))


def test_a_registry_that_stalls(layout, monkeypatch):
    monkeypatch.setattr(skopeo, "_STALL_S", 1)
    with stalling_registry(layout, 100) as (reference, _), pytest.raises(BuildError, match="nothing arrived"):
        image.build("box", from_=reference)
