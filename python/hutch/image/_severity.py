"""How bad an OSV record says a flaw is."""

import re
from functools import lru_cache
from typing import Any

RATINGS = ("low", "medium", "high", "critical")
_HARMLESS = ("unimportant", "negligible")
_WORDS = {"negligible": "low", "unimportant": "low", "moderate": "medium", "important": "high"}

# PyPI's own advisories have no field for malware. These phrases say that the release itself is hostile;
# "a malicious user" or "a malicious package could" must not match.
_MALWARE = re.compile(
    r"on PyPI was taken over|\b(?:contain|includ)(?:s|ed) (?:obfuscated, )?malicious code"
    r"|\b(?:contain|includ)(?:s|ed) an? (?:potential )?(?:code.execution )?backdoor"
    r"|\bwas discovered to contain a (?:potential )?code.execution backdoor",
    re.IGNORECASE,
)


def rank(severity: str) -> int:
    """For sorting; `unrated` is lowest, so that any alias's rating replaces it."""
    return RATINGS.index(severity) if severity in RATINGS else -1


@lru_cache(maxsize=4096)
def _cvss_score(kind: str, vector: str) -> float | None:
    import cvss  # type: ignore[import-untyped]

    calculator = {"CVSS_V2": cvss.CVSS2, "CVSS_V3": cvss.CVSS3, "CVSS_V4": cvss.CVSS4}.get(kind)
    try:
        return float(calculator(vector).base_score) if calculator else None
    except cvss.CVSSError:
        return None


def _score(entries: list[dict[str, Any]]) -> float | None:
    """The highest base score. CVSS 2 has another scale, so it counts only where it is alone."""
    scores = [(entry["type"] != "CVSS_V2", _cvss_score(entry["type"], entry["score"])) for entry in entries]
    return max(((modern, score) for modern, score in scores if score is not None), default=(False, None))[1]


def _plain(words: list[Any]) -> list[str]:
    """Debian marks a provisional rating with stars."""
    return [str(word).lower().rstrip("*") for word in words]


def _first_rating(words: list[str]) -> str:
    return next((rating for word in words if (rating := _WORDS.get(word, word)) in RATINGS), "unrated")


def _stated(record: dict[str, Any], affected: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The words of the distribution, and those of anyone else. The package's come before the record's."""
    extras = [affected.get("ecosystem_specific"), *(p.get("database_specific") for p in (affected, record))]
    entries = [entry for part in (affected, record) for entry in part.get("severity") or []]
    own = [(extra or {}).get(key) for extra in extras for key in ("urgency", "ubuntu_priority")]
    own += [entry["score"] for entry in entries if entry["type"] == "Ubuntu"]
    others = [*(entry["score"] for entry in entries), *((extra or {}).get("severity") for extra in extras)]
    return _plain([word for word in own if word]), _plain(others)


def band(score: float) -> str:
    return RATINGS[sum(score >= floor for floor in (4, 7, 9))]


def rate(record: dict[str, Any], affected: dict[str, Any]) -> tuple[str, float | None]:
    """The severity and CVSS score of a record for one of its packages."""
    scores = (_score(part.get("severity") or []) for part in (affected, record))
    score = next((score for score in scores if score is not None), None)
    own, others = _stated(record, affected)
    # The score describes the upstream flaw. These words say that it does no harm as the package is built.
    if own and own[0] in _HARMLESS:
        return "low", score
    general = _first_rating(others) if score is None else band(score)
    return max(general, _first_rating(own), key=rank), score


def is_malicious(record: dict[str, Any]) -> bool:
    names = [record["id"], *(record.get("aliases") or [])]
    weaknesses = (record.get("database_specific") or {}).get("cwe_ids") or []
    if any(name.startswith("MAL-") for name in names) or "CWE-506" in weaknesses:
        return True
    return record["id"].startswith("PYSEC-") and bool(
        _MALWARE.search(" ".join(record.get("details", "").split()))
    )
