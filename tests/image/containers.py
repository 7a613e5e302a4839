"""Makes container images, and serves them from a registry on loopback."""

import gzip
import hashlib
import io
import json
import os
import re
import socket
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import cache_folder, wait_until

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
# As it was before `only_loopback`, for fetching the tests' own tools.
ENVIRONMENT = dict(os.environ)
_TYPE = "application/vnd.oci.image."


def entry(name, kind=tarfile.REGTYPE, data=b"", **fields):
    info = tarfile.TarInfo(name)
    info.type, info.size, info.mode = kind, len(data), 0o755 if kind == tarfile.DIRTYPE else 0o644
    for key, value in fields.items():
        setattr(info, key, value)
    return info, data


def file(name, text="", **fields):
    return entry(name, data=text.encode(), **fields)


def folder(name, **fields):
    return entry(name, tarfile.DIRTYPE, **fields)


def link(name, target):
    return entry(name, tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target):
    return entry(name, tarfile.LNKTYPE, linkname=str(target))


def tar(*entries):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return output.getvalue()


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Layout:
    """An OCI image layout. Each method returns the descriptor of what it added."""

    def __init__(self, path):
        self.path = path
        (path / "blobs/sha256").mkdir(parents=True, exist_ok=True)
        (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def file_of(self, descriptor):
        return self.path / "blobs" / descriptor["digest"].replace(":", "/")

    def blob(self, kind, data):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        descriptor = {"mediaType": _TYPE + kind, "digest": digest(data), "size": len(data)}
        self.file_of(descriptor).write_bytes(data)
        return descriptor

    def layer(self, data):
        descriptor = self.blob("layer.v1.tar+gzip", gzip.compress(data, 1, mtime=0))
        return {**descriptor, "annotations": {"diff-id": digest(data)}}

    def image(self, layers, env=(), architecture=ARCHITECTURE):
        platform = {"os": "linux", "architecture": architecture}
        rootfs = {"type": "layers", "diff_ids": [layer["annotations"]["diff-id"] for layer in layers]}
        config = {**platform, "config": {"Env": list(env), "Cmd": ["python3"]}, "rootfs": rootfs}
        manifest = {"schemaVersion": 2, "mediaType": _TYPE + "manifest.v1+json", "layers": layers}
        manifest["config"] = self.blob("config.v1+json", config)
        return {**self.blob("manifest.v1+json", manifest), "platform": platform}

    def index(self, *images):
        kind = "index.v1+json"
        return self.blob(kind, {"schemaVersion": 2, "mediaType": _TYPE + kind, "manifests": images})

    def name(self, **descriptors):
        named = [
            {**descriptor, "annotations": {"org.opencontainers.image.ref.name": name}}
            for name, descriptor in descriptors.items()
        ]
        (self.path / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": named}))

    def read(self, descriptor):
        return json.loads(self.file_of(descriptor).read_bytes())


def skopeo_copy(*arguments):
    subprocess.run(["skopeo", "copy", "--quiet", "--dest-tls-verify=false", *arguments], check=True)


def registry_program():
    """Only unpacked, because installing the package would start a registry on every address."""
    with cache_folder("docker-registry") as kept:
        if not kept.exists():
            with tempfile.TemporaryDirectory(dir=kept.parent) as draft:
                download = ["apt-get", "-qq", "download", "docker-registry"]
                subprocess.run(download, cwd=draft, env=ENVIRONMENT, check=True)
                subprocess.run(["dpkg-deb", "-x", *Path(draft).glob("*.deb"), f"{draft}/files"], check=True)
                Path(draft, "files").rename(kept)
    return kept / "usr/bin/docker-registry"


@contextmanager
def registry(storage, **settings):
    """Debian's docker-registry. Yields its host and port."""
    config, log = storage / "config.json", storage / "log"
    files = {"filesystem": {"rootdirectory": str(storage)}}
    config.write_text(
        json.dumps({"version": 0.1, "storage": files, "http": {"addr": "127.0.0.1:0"}, **settings})
    )
    with log.open("w") as output:
        server = subprocess.Popen([registry_program(), "serve", config], env={}, stdout=output, stderr=output)
    try:
        yield wait_until(lambda: re.search(r'listening on (127\.0\.0\.1:\d+)"', log.read_text()))[1]
    finally:
        server.kill()
        server.wait()


@contextmanager
def only_loopback(folder):
    """Keeps skopeo from the user's settings, and from any other host: its proxy is a port that refuses.

    Yields that address. The tests name only registries on loopback, so the proxy is a second guard.
    """
    (folder / ".config/containers").mkdir(parents=True)
    (folder / ".config/containers/registries.conf").write_text("")
    (folder / "auth.json").write_text("{}")
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            patch.delenv(name)
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            patch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        patch.setenv("HOME", str(folder))
        patch.delenv("XDG_CONFIG_HOME", raising=False)
        patch.setenv("REGISTRY_AUTH_FILE", str(folder / "auth.json"))
        yield f"127.0.0.1:{closed.getsockname()[1]}"
