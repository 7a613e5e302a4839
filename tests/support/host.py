"""Which isolation a plain `Sandbox()` has in this run, and which tests cannot run under it."""

import functools
import os
import re

import pytest

import hutch

VARIABLE = "HUTCH_ISOLATION"
_PRIVATE_FOLDER = re.compile(r"/[^\s\"']*/hutch-[0-9a-f]{12}(/[0-9a-f]{16})?")


def _why_not(isolation):
    try:
        hutch.Sandbox(isolation=isolation, cgroup_parent="none").close()
    except hutch.UnavailableError as error:
        return str(error).partition(";")[0]
    return None


@functools.cache
def _choice():
    if os.environ.get(VARIABLE) == "landlock":
        return "landlock", f"{VARIABLE} asks for it"
    # Where neither starts, the tests fail with the default's error, which says what to change.
    if (cause := _why_not("container")) and not _why_not("landlock"):
        return "landlock", f"container isolation does not start here: {cause}"
    return "container", None


def isolation():
    return _choice()[0]


def has_namespaces():
    return isolation() == "container"


def variables():
    """What a program that does not inherit the tests' environment needs, to use the same isolation."""
    return {} if has_namespaces() else {VARIABLE: isolation()}


def settle():
    """Makes that isolation the default, for this process and all that it starts."""
    chosen = variables()
    os.environ.pop(VARIABLE, None)
    os.environ.update(chosen)


def describe():
    name, cause = _choice()
    return f"isolation: {name}" + (f", because {cause}" if cause else "")


def with_usual_paths(text):
    """`text` with /workspace and /hutch in place of the folders that landlock isolation gives each run."""
    return text if has_namespaces() else _PRIVATE_FOLDER.sub("", text)


def guests_stay_root(box):
    """With no namespaces, root cannot show another user an interpreter in a private folder."""
    return not has_namespaces() and any("guests run as root" in notice for notice in box.info.notices)


def skip_if_repeated(tier):
    """With no cgroup the two landlock tiers are the same, and only the sampled one expects that."""
    if tier.name == "landlock" and not has_namespaces():
        with tier.open() as box:
            if "cgroup" not in box.info.layers:
                pytest.skip("this host gives hutch no cgroup, so landlock_sampled is the same test")


def skip_what_cannot_run(items):
    for item in items:
        if not has_namespaces() and item.get_closest_marker("needs_namespaces"):
            item.add_marker(pytest.mark.skip("it needs namespaces, and this run uses landlock isolation"))
