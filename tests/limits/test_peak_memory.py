"""`peak_memory_bytes` counts what a guest holds, and not the files that it has read."""

import os

import pytest

MIB = 2**20
READ = "file = open(path, 'rb', 0)\nwhile file.read(2**18): pass\n"
HOLD = "import time\ndata = b'x' * (20 << 20); time.sleep(0.1); del data\n"


@pytest.fixture(scope="module")
def cold_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("cold") / "data"
    with path.open("wb") as file:
        file.write(bytes(80 * MIB))
        os.fsync(file.fileno())
    path.parent.chmod(0o755)
    return path


def peak_mib(box, code, cold_file, place):
    """Only pages that nobody has cached are charged to the guest."""
    with cold_file.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    result = box.run(f"path = '{place}/data'\n{code}", memory="64m")
    assert result.ok, result.to_text()
    return result.usage.peak_memory_bytes / MIB


def test_cached_files_do_not_count(tier, cold_file):
    place = tier.place_for(cold_file.parent)
    with tier.open(mounts={cold_file.parent: place}, timeout=60 * tier.patience) as box:
        idle = peak_mib(box, "import time; time.sleep(0.05)", cold_file, place)
        assert peak_mib(box, READ, cold_file, place) < idle + 15
        for code in (HOLD + READ, READ + HOLD):
            assert 15 < peak_mib(box, code, cold_file, place) < idle + 40


def test_a_cgroup_sees_a_peak_between_two_checks(box):
    result = box.run("data = b'x' * (6 << 20); del data")
    assert result.usage.peak_memory_bytes > 6 * MIB or "cgroup" not in result.sandbox.layers
