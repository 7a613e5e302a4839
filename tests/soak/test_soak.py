import pytest

from soak import forks
from soak.soak import soak


@pytest.mark.slow
def test_a_short_soak():
    verdicts, grown = soak(4000)
    assert (verdicts.total(), verdicts["wrong"], grown) == (4000, 0, [])


@pytest.mark.slow
@pytest.mark.needs_namespaces
def test_a_short_soak_of_forks():
    assert forks.soak(1000) == []
