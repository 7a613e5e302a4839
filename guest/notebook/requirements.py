"""Whether this interpreter has what a requirement asks for. A guest may not have the `packaging` library."""

import operator
import re
import sys
from typing import Any

_NAME = r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?"
_CLAUSE = r"(==|!=|~=|<=|>=|<|>) *(\d[\w.!+*-]*)"
_REQUIREMENT = re.compile(rf"({_NAME}) *(?:\[([\w., -]*)\])? *\(?((?:{_CLAUSE} *,? *)*)\)?", re.ASCII)
_VERSION = re.compile(
    r"(?:(\d+)!)?(\d+(?:\.\d+)*)(?:[._-]?(a|b|rc)(\d*))?(?:[._-]?post(\d+))?(?:[._-]?dev(\d+))?(?:\+.*)?"
)
_ORDERS = {"==": operator.eq, "<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}


def is_plain(text: str) -> bool:
    return bool(_REQUIREMENT.fullmatch(text))


def name_of(text: str) -> str:
    found = re.match(_NAME, text)
    return re.sub(r"[-_.]+", "-", found[0] if found else text).lower()


def distribution(name: str) -> Any:
    from importlib import metadata

    return next(iter(metadata.distributions(name=name)), None)


def versions(path: list[str] | None = None) -> dict[str, str]:
    """By name, sorted."""
    from importlib import metadata

    found = reversed(list(metadata.distributions(path=sys.path if path is None else path)))
    return dict(sorted({name_of(each.name): each.version for each in found if each.name}.items()))


def met_by(text: str, seen: frozenset[str] = frozenset()) -> str | None:
    """Names what meets a plain requirement, if anything does."""
    found = _REQUIREMENT.fullmatch(text)
    present = found and distribution(found[1])
    if not found or not present:
        return "the standard library" if text in sys.stdlib_module_names else None
    if not all(_allows(order, wanted, present.version) for order, wanted in re.findall(_CLAUSE, found[3])):
        return None
    needed = _needed_by({name_of(extra.strip()) for extra in (found[2] or "").split(",")}, present)
    return present.version if all(met_by(each, seen | {each}) for each in needed - seen) else None


def _needed_by(extras: set[str], present: Any) -> set[str]:
    """Leaves out what has further conditions, such as on the platform."""
    lines = (
        re.fullmatch(r"""(.*?) *; *extra *== *['"]([\w.-]+)['"]""", line) for line in present.requires or ()
    )
    return {found[1] for found in lines if found and name_of(found[2]) in extras}


def _release(version: str) -> list[int]:
    found = _VERSION.match(version)
    return [int(part) for part in found[2].split(".")] if found else []


def _key(version: str) -> tuple[object, ...] | None:
    """Sorts as PEP 440 says."""
    if not (found := _VERSION.fullmatch(version.lower())):
        return None
    epoch, _, phase, number, post, dev = found.groups()
    release = _release(version)
    while release and release[-1] == 0:
        release.pop()
    phase = phase or ("" if dev and not post else "z")
    return int(epoch or 0), release, phase, int(number or 0), int(post or -1), float(dev or "inf")


def _starts_with(version: str, prefix: list[int]) -> bool:
    return (_release(version) + [0] * len(prefix))[: len(prefix)] == prefix


def _allows(order: str, wanted: str, version: str) -> bool:
    if order == "!=":
        return not _allows("==", wanted, version)
    if order == "~=":
        return _allows(">=", wanted, version) and _starts_with(version, _release(wanted)[:-1])
    if order == "==" and wanted.endswith(".*"):
        return _starts_with(version, _release(wanted))
    have, want = _key(version), _key(wanted)
    return bool(_ORDERS[order](have, want)) if have and want else order == "==" and version == wanted
