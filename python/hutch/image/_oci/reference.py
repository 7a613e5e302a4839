"""What `--from` names: an image in a registry, in an OCI layout, or in a file that `docker save` wrote."""

import ipaddress
import os
import re
from dataclasses import dataclass, replace

from hutch._errors import OptionError

DIGEST = r"sha256:[0-9a-f]{64}"

# The grammar is that of github.com/distribution/reference.
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_NAME = re.compile(rf"({_PART}(?:/{_PART})*)(?::(\w[\w.-]{{0,127}}))?(?:@({DIGEST}))?", re.ASCII)
_HOST = re.compile(r"([A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(?::[0-9]+)?")
_DOCKER_HUB = "docker.io"
_LOCAL_FORMS = {"oci": ("folder", os.path.isdir), "docker-archive": ("file", os.path.isfile)}
# Without this list, `oci-archive:app` would be looked up on Docker Hub as the tag `app`.
_OTHER_FORMS = ("containers-storage", "dir", "docker-daemon", "oci-archive", "http", "https")
_ADVICE = "give a name such as python:3.12-slim, or oci:DIR or docker-archive:FILE"


@dataclass(frozen=True)
class Remote:
    host: str
    repository: str
    tag: str | None
    digest: str | None

    def __str__(self) -> str:
        tag, digest = f":{self.tag}" if self.tag else "", f"@{self.digest}" if self.digest else ""
        return f"{self.host}/{self.repository}{tag}{digest}"

    def at(self, digest: str) -> "Remote":
        return replace(self, tag=None, digest=digest)

    @property
    def is_loopback(self) -> bool:
        name = re.sub(r":[0-9]+$", "", self.host).strip("[]")
        try:
            return ipaddress.ip_address(name).is_loopback
        except ValueError:
            return name == "localhost"


@dataclass(frozen=True)
class Local:
    form: str
    path: str
    selector: str
    """Which of the images there; empty if there is only one."""

    def __str__(self) -> str:
        return ":".join(filter(None, [self.form, self.path, self.selector]))

    def require_present(self) -> None:
        kind, exists = _LOCAL_FORMS[self.form]
        if not exists(self.path):
            raise OptionError(f"from: there is no {kind} {self.path}")


Reference = Remote | Local


def parse(text: object) -> Reference:
    """Expands a short name as Docker does. It never searches other registries for one."""
    if not isinstance(text, str) or not text.isprintable():
        raise OptionError(f"from: {text!r} is not an image reference; {_ADVICE}")
    form, colon, rest = text.partition(":")
    if colon and form in _LOCAL_FORMS:
        return _local(form, rest)
    if colon and form in _OTHER_FORMS:
        raise OptionError(f"from: hutch does not read {form}: references; {_ADVICE}")
    return _remote(text.removeprefix("docker://"))


def _local(form: str, rest: str) -> Local:
    given, _, selector = rest.partition(":")
    if not given:
        raise OptionError(f"from: a path must follow {form}:")
    path = os.path.abspath(os.path.expanduser(given))
    if ":" in path:
        raise OptionError(f"from: {path} has a colon in it, which a reference cannot express; move it")
    return Local(form, path, selector)


def _remote(text: str) -> Remote:
    host, slash, name = text.partition("/")
    if not slash or not (re.search(r"[.:A-Z]", host) or host == "localhost"):
        host, name = _DOCKER_HUB, text
    match = _NAME.fullmatch(name) if len(text) < 512 else None
    if not match or not _HOST.fullmatch(host):
        raise OptionError(f"from: {text!r} is not an image reference; {_ADVICE}")
    repository, tag, digest = match.groups()
    if host in (_DOCKER_HUB, "index.docker.io"):
        host, repository = _DOCKER_HUB, repository if "/" in repository else f"library/{repository}"
    return Remote(host, repository, tag or (None if digest else "latest"), digest)
