import pytest

from soak.soak import soak


@pytest.mark.slow
def test_a_short_soak():
    verdicts, grown = soak(4000)
    assert (verdicts.total(), verdicts["wrong"], grown) == (4000, 0, [])
