"""The policy, advisories and indexes that an image was built with. They also govern what sessions install."""

import json
import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from hutch._errors import OptionError
from hutch.image import _indexes, _policy, _store
from hutch.image._policy import Policy
from hutch.image._text import without_credentials

_KEY = "rules"


@dataclass(frozen=True)
class Rules:
    """What is unset here is whatever the host has at the time."""

    policy: Policy | None = None
    db: list[str] = field(default_factory=list)
    indexes: _indexes.Options = field(default_factory=dict)


def _lasting(name: str, value: str) -> str:
    """Anyone may read an image, and from any folder."""
    is_path = name == "--find-links" and "://" not in value
    return os.path.abspath(value) if is_path else without_credentials(value)


def record(folder: Path, rules: Rules) -> None:
    """They go in image.json, outside the digest, so that the same lock still gives the same digest."""
    indexes = {name: [_lasting(name, value) for value in values] for name, values in rules.indexes.items()}
    lasting = replace(rules, db=list(map(os.path.abspath, rules.db)), indexes=indexes)
    if lasting != Rules():
        path = folder / _store.RECORD
        described = {**json.loads(path.read_bytes()), _KEY: asdict(lasting)}
        path.write_text(json.dumps(described, indent=2, default=str) + "\n")


def load(folder: Path) -> Rules:
    try:
        found: dict[str, Any] = json.loads((folder / _store.RECORD).read_bytes()).get(_KEY, {})
        policy = found.pop("policy", None)
        return Rules(policy and _policy.from_table(policy), **found)
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise OptionError(f"{folder / _store.RECORD} is damaged ({error!r}); build the image again") from None
