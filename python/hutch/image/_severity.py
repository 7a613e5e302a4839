"""How bad an OSV record says a flaw is."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

RATINGS = ("low", "medium", "high", "critical")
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


def _stated_ratings(record: dict[str, Any], affected: dict[str, Any]) -> Iterator[str]:
    words = [entry["score"] for part in (affected, record) for entry in part.get("severity") or []]
    for extra in (
        affected.get("ecosystem_specific"),
        affected.get("database_specific"),
        record.get("database_specific"),
    ):
        words += [(extra or {}).get(key) for key in ("severity", "urgency", "ubuntu_priority")]
    for word in words:
        plain = str(word).lower().rstrip("*")
        if (rating := _WORDS.get(plain, plain)) in RATINGS:
            yield rating


def rate(record: dict[str, Any], affected: dict[str, Any]) -> tuple[str, float | None]:
    """The severity and CVSS score of a record for one of its packages."""
    score = _score(affected.get("severity") or record.get("severity") or [])
    if score is None:
        return next(_stated_ratings(record, affected), "unrated"), None
    return RATINGS[sum(score >= floor for floor in (4, 7, 9))], score


def is_malicious(record: dict[str, Any]) -> bool:
    names = [record["id"], *(record.get("aliases") or [])]
    weaknesses = (record.get("database_specific") or {}).get("cwe_ids") or []
    if any(name.startswith("MAL-") for name in names) or "CWE-506" in weaknesses:
        return True
    return record["id"].startswith("PYSEC-") and bool(
        _MALWARE.search(" ".join(record.get("details", "").split()))
    )
