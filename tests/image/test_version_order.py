import random
import shutil
import subprocess
from itertools import pairwise

import pytest

from hutch.image._versions import apk_key, debian_key, semver_key

DEBIAN_EDGES = [
    "1.0",
    "1.0-0",
    "1.00",
    "0:1.0",
    "1.0~",
    "1.0~~",
    "1.0~~a",
    "1.0a",
    "1.0+",
    "1.0.",
    "1.0-0~",
    "1.0-~",
    "0",
    "0~",
    "1:0.1",
    "1.0-1-1",
    "1:2:3-4",
    "2.36-9+deb12u4",
    "2.36-9+deb12u10",
    "2.36-9",
]


def random_debian_version(chance):
    def part():
        return "".join(
            chance.choices(["0", "00", "1", "2", "10", ".", "~", "+", "a", "Z"], k=chance.randrange(4))
        )

    return (
        chance.choice(["", "", "1:"]) + chance.choice("01") + part() + chance.choice(["", f"-{part() or 1}"])
    )


@pytest.mark.skipif(not shutil.which("dpkg"), reason="dpkg is not installed")
def test_debian_order_is_dpkgs():
    chance = random.Random(4)
    versions = sorted({*DEBIAN_EDGES, *(random_debian_version(chance) for _ in range(800))}, key=debian_key)
    # The order is total, so it is enough to compare each version with the next.
    claims = [f"{a} {'eq' if debian_key(a) == debian_key(b) else 'lt'} {b}" for a, b in pairwise(versions)]
    script = 'while read -r a op b; do dpkg --compare-versions "$a" "$op" "$b" || echo "$a $op $b"; done'
    control = "2 lt 1\n"
    refuted = subprocess.run(
        ["sh", "-c", script], input="\n".join([*claims, control]), capture_output=True, text=True
    )
    assert len(claims) > 500
    assert refuted.stdout == control


@pytest.mark.parametrize(
    ("key", "ascending"),
    [
        (
            apk_key,
            "1.0_alpha 1.0_alpha2 1.0_beta1 1.0_rc1 1.0 1.0-r1 1.0-r10 1.0_git20240101 1.0_p1 1.0a 1.0.1",
        ),
        (apk_key, "1.02 1.1 1.1.1t-r0 1.1.1u-r0 1.2 1.10 2"),
        (semver_key, "1.0.0-2 1.0.0-10 1.0.0-alpha 1.0.0-alpha.1 1.0.0-beta 1.0.0 v1.0.1 1.2 1.10.0"),
    ],
)
def test_order(key, ascending):
    assert all(key(low) < key(high) for low, high in pairwise(ascending.split()))


@pytest.mark.parametrize("key", [apk_key, debian_key, semver_key])
@pytest.mark.parametrize("text", ["", "1 2", "1.0_wat"])
def test_nonsense_is_no_version(key, text):
    with pytest.raises(ValueError):
        key(text)
