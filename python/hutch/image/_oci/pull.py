"""Fetches an image, checks that it is the pinned one, and unpacks it."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hutch.image._errors import BuildError
from hutch.image._oci import manifest, skopeo
from hutch.image._oci.layer import open_layer
from hutch.image._oci.manifest import Manifest
from hutch.image._oci.reference import Reference, Remote
from hutch.image._oci.space import MIB, Allowance
from hutch.image._oci.tree import Tree
from hutch.image._text import count


def pull(
    reference: Reference, image_id: str | None, root: Path, max_mb: int | None, say: Callable[[str], None]
) -> tuple[Manifest, Allowance]:
    """Makes the folder `root`. Also returns what is left of the space that the image may take."""
    say(f"{'Pulling' if isinstance(reference, Remote) else 'Reading'} {reference}")
    with tempfile.TemporaryDirectory(dir=root.parent, prefix=".pull-") as name:
        scratch = Path(name)
        blobs = skopeo.copy(reference, scratch, Allowance(scratch, max_mb), say)
        with _refusing(str(reference)):
            found = manifest.read(blobs)
            if image_id not in (None, found.image_id):
                raise BuildError(f"its image ID is {found.image_id}, and the lock has {image_id}")
            size_bytes = skopeo.size_of(blobs)
            say(f"Unpacking {count(len(found.layers), 'layer')} ({size_bytes // MIB} MiB)")
            allowance = Allowance(root.parent, max_mb, size_bytes)
            (scratch / "contents").mkdir()
            tree = Tree(scratch / "contents", allowance)
        for number, (file, digest) in enumerate(found.layers, 1):
            with _refusing(f"layer {number} of {reference}"), open_layer(file, allowance) as layer:
                tree.add(layer)
                if layer.digest() != digest:
                    raise BuildError("its digest is not the one in the image's configuration")
        with _refusing(str(reference)):
            tree.write(root)
    return found, allowance


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    try:
        yield
    except BuildError as error:
        raise BuildError(f"cannot use {what}: {error}") from None
    except OSError as error:
        raise BuildError(f"cannot unpack {what}: {error.strerror}") from None
