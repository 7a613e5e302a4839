import pytest


@pytest.fixture
def session(tier_box):
    with tier_box.session() as session:
        yield session
