import os
import socket
from pathlib import Path

import pytest

import hutch

SCIENCE = """
import matplotlib.pyplot as plt, numpy as np, pandas as pd, scipy.linalg
from sklearn.linear_model import LinearRegression
frame = pd.DataFrame({"x": np.arange(9.0)})
print(round(LinearRegression().fit(frame, 2 * frame.x).coef_[0], 6), round(scipy.linalg.det(2 * np.eye(3))))
plt.plot(frame.x); plt.savefig("a.png")
"""
ALL = ["numpy", "pandas", "scipy.linalg", "sklearn.linear_model", "matplotlib.pyplot"]


@pytest.mark.parametrize("preload", [[], ALL], ids=["imported", "preloaded"])
def test_the_scientific_stack_works_under_the_default_limits(preload):
    with hutch.Sandbox(site_packages=True, preload=preload) as box:
        result = box.run(SCIENCE)
    assert result.stdout == "2.0 8\n", result.stderr
    assert result.files["a.png"].startswith(b"\x89PNG")


def test_installed_packages_are_hidden_unless_asked_for(box):
    assert [box.run(f"import {name}").error.type for name in ("pip", "numpy")] == ["ModuleNotFoundError"] * 2


def preloading(tmp_path, source, *others):
    (tmp_path / "mine.py").write_text(source)
    return hutch.Sandbox(
        site_packages=True,
        mounts={tmp_path: tmp_path},
        env={"PYTHONPATH": str(tmp_path)},
        preload=[*others, "mine"],
    )


def test_random_numbers_differ_between_runs(tmp_path):
    source = (
        "import numpy, random, ssl\nown, new = random.Random(), numpy.random.default_rng(); ssl.RAND_bytes(1)"
    )
    draw = (
        "from mine import *\nprint(random.random(), own.random(), "
        "new.random(), numpy.random.rand(), ssl.RAND_bytes(8).hex())"
    )
    with preloading(tmp_path, source) as box:
        first, second = (box.run(draw).stdout.split() for _ in range(2))
    assert [a != b for a, b in zip(first, second, strict=True)] == [True] * 5


def test_a_preload_s_fork_hook_runs_once_and_only_in_the_run(tmp_path):
    source = "import os\nseen = []\nos.register_at_fork(after_in_child=lambda: seen.append(os.getpid()))"
    with preloading(tmp_path, source) as box:
        assert box.run("import mine, os; print(mine.seen == [os.getpid()])").stdout == "True\n"


@pytest.mark.needs_namespaces
def test_a_preload_cannot_list_the_host_s_sockets(tmp_path):
    source = "import glob\nseen = ''.join(open(path).read() for path in glob.glob('/proc/[0-9]*/net/unix'))"
    name = f"hutch-decoy-{os.getpid()}"
    with socket.socket(socket.AF_UNIX) as decoy:
        decoy.bind(f"\0{name}")
        assert name in Path("/proc/self/net/unix").read_text()
        with preloading(tmp_path, source) as box:
            seen = box.run("import mine; print(mine.seen)").stdout
    assert "RefCount" in seen
    assert name not in seen


def test_a_preload_s_shared_memory_and_open_files_do_not_join_runs(tmp_path):
    source = "import mmap; shared = mmap.mmap(-1, 8); file = open(__file__, 'rb', 0); print('noise')"
    with preloading(tmp_path, source) as box:
        outputs = [
            box.run("from mine import *\nprint(shared[0], file.read(6)); shared[0] = 1").stdout
            for _ in range(4)
        ]
    assert outputs == ["0 b'import'\n"] * 4


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent", "cannot import mine: ModuleNotFoundError"),
        ("import threading, time; threading.Thread(target=time.sleep, args=[9]).start()", "set fresh"),
    ],
)
def test_a_preload_that_cannot_be_used_is_an_option_error(tmp_path, source, cause):
    with pytest.raises(hutch.OptionError, match=cause):
        preloading(tmp_path, source)
