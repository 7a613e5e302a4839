"""An image that is laid out as python:3.12-slim is, made from Debian's and conda-forge's packages.

Like the real one it has a Debian layer, a layer with CPython under /usr/local (linked to a shared libpython,
with pip, and without bytecode), a layer of links, and an index with other platforms and an attestation.
"""

import fnmatch
import io
import re
import subprocess
import tarfile
import tempfile
from pathlib import Path

from core.test_interpreters import conda_python
from image.containers import Layout, file, folder, link, tar
from image.rootfs import debian_rootfs

ENV = [
    "PATH=/usr/local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG=C.UTF-8",
    "PYTHON_VERSION=3.12",
]
_NOT_IN_DEBIAN = "var/cache/apt/* var/lib/apt/lists/* usr/share/doc/* usr/share/locale/* usr/share/man/*"
_NOT_IN_PYTHON = "*/__pycache__ */test */idle_test *.a */site-packages/[!p]* */site-packages/packaging*"
_LIBRARIES = "bz2 crypto expat ffi lzma python3.12 sqlite3 ssl uuid z"
_MAIN = "int Py_BytesMain(int, char **); int main(int n, char **v) { return Py_BytesMain(n, v); }"


def _archive(sources, left_out):
    def keep(info):
        return None if any(fnmatch.fnmatch(info.name, pattern) for pattern in left_out.split()) else info

    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, source in sources.items():
            archive.add(source, name, filter=keep)
    return output.getvalue()


def _without_debians_python(root):
    """What `apt-get purge` would leave in a layer."""
    status = (root / "var/lib/dpkg/status").read_text().split("\n\n")
    kept = [stanza for stanza in status if not re.match(r"Package: (lib)?python3", stanza)]
    return tar(
        folder("usr/bin"),
        *(file(f"usr/bin/.wh.{path.name}") for path in root.glob("usr/bin/py*")),
        file("usr/lib/.wh.python3.11"),
        file("usr/lib/.wh.python3"),
        file("usr/local/lib/.wh..wh..opq"),
        file("var/lib/dpkg/status", "\n\n".join(kept)),
    )


def _python():
    prefix = conda_python("python=3.12").parents[1]
    paths = [prefix / "lib/python3.12", prefix / "include/python3.12"]
    paths += [path for name in _LIBRARIES.split() for path in prefix.glob(f"lib/lib{name}.so.*")]
    with tempfile.TemporaryDirectory() as scratch:
        program, library = Path(scratch, "python3.12"), prefix / "lib/libpython3.12.so"
        command = ["gcc", "-o", program, "-xc", "-", "-xnone", library, "-Wl,-rpath,$ORIGIN/../lib"]
        subprocess.run(command, input=_MAIN, text=True, check=True)
        sources = {f"usr/local/{path.relative_to(prefix)}": path for path in paths}
        return _archive({**sources, "usr/local/bin/python3.12": program}, _NOT_IN_PYTHON)


def add_layers(layout: Layout):
    root = debian_rootfs()
    layers = [
        _archive({path.name: path for path in sorted(root.iterdir())}, _NOT_IN_DEBIAN),
        _without_debians_python(root),
        _python(),
        tar(link("usr/local/bin/python3", "python3.12"), link("usr/local/bin/python", "python3")),
    ]
    return [layout.layer(layer) for layer in layers]


def add_index(layout: Layout, image):
    others = [layout.image([layout.layer(tar(file(name)))], ENV, name) for name in ("s390x", "unknown")]
    return layout.index(others[0], image, others[1])
