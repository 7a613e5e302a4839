import sys
from pathlib import Path

import pytest

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

CASES = tomllib.loads(Path(__file__).with_name("ordinary-programs.toml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", CASES)
def test_ordinary_program(tier, tier_box, name):
    case = CASES[name]
    if name in tier.differences:
        case = {"code": case["code"], "options": case.get("options", {}), **tier.differences[name]}
    result = tier_box.run(case["code"], **case.get("options", {}))
    assert result.status == case.get("status", "ok"), result.stderr
    if "stdout" in case:
        assert result.stdout == case["stdout"]
    assert case.get("stderr_has", "") in result.stderr
