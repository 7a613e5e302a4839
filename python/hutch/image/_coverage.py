"""Which ecosystems one source of OSV records has the advisories of.

An export holds every record that names its ecosystem, and such a record may name others too. Those mentions
are only a part of the other ecosystem's advisories, so a package that they miss must not count as checked.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from hutch.image import _osv
from hutch.image._versions import family

# Every supported release of a distribution gets new advisories far more often than this.
_ABANDONED_AFTER = timedelta(days=180)


class Tally:
    def __init__(self) -> None:
        self._records = Counter[str]()
        self._modified: dict[str, str] = {}
        self._published: dict[str, str] = {}
        self._named_alone: set[str] = set()
        self._named_beside_commits: set[str] = set()
        self._has_git_export = False

    def add(self, record: dict[str, Any], ecosystems: set[str]) -> None:
        modified = _osv.moment(record["modified"])
        published = _osv.moment(record.get("published") or record["modified"])
        self._records.update(ecosystems)
        for name in ecosystems:
            self._modified[name] = max(modified, self._modified.get(name, ""))
            self._published[name] = max(published, self._published.get(name, ""))
        families = {family(name) for name in ecosystems}
        has_commits = _osv.has_commits(record)
        self._has_git_export |= has_commits and families <= {"GIT"}
        if families == {"Wolfi", "Chainguard"}:
            # Chainguard has all of Wolfi's packages, and more of its own.
            self._named_alone.add("Wolfi")
        elif len(families) == 1 and has_commits and not families & {"GIT", "Linux"}:
            self._named_beside_commits |= families
        elif len(families) == 1:
            self._named_alone |= families

    def rows(self) -> Iterator[tuple[str, int, str, str]]:
        """Each covered ecosystem, its number of records, and their latest change and publication."""
        # The export called GIT has any record that names a commit, such as many of PyPI's.
        covered = self._named_alone | (set() if self._has_git_export else self._named_beside_commits)
        for name, records in self._records.items():
            if family(name) in covered:
                yield name, records, self._modified[name], self._published[name]


def abandoned_since(ecosystem: str, published: list[tuple[str, str]]) -> datetime | None:
    """The date of a release's last advisory, if the distribution's other releases have much later ones."""
    dates = [(name, datetime.fromisoformat(date)) for name, date in published]
    own = max(date for name, date in dates if name == ecosystem)
    latest = max(date for name, date in dates if family(name) == family(ecosystem))
    return own if latest - own > _ABANDONED_AFTER else None
