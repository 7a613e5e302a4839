"""Ordinary analysis of a 19 MB CSV, with the real libraries and the default limits, loses no work."""

import os

import pytest

import hutch
from hutch import image
from interpreter.test_mcp import converse, text
from support import analysis

pytestmark = [pytest.mark.slow, pytest.mark.needs_namespaces]

MADE = {"sales.csv", "by_region.csv", "by_product.csv", "revenue.png"}
SIZES = """
import duckdb, joblib, polars, psutil
def sizes():
    [settings] = duckdb.sql("select current_setting('memory_limit'), current_setting('threads')").fetchall()
    cpus = {settings[1], joblib.cpu_count(), polars.thread_pool_size(), psutil.cpu_count()}
    return [round(float(settings[0].removesuffix(" MiB"))), psutil.virtual_memory().total >> 20, *cpus]
"""


@pytest.fixture(scope="module")
def built():
    image.build("analysis", analysis.PACKAGES)
    return "analysis"


@pytest.mark.parametrize(
    "options",
    [{}, {"cgroup_parent": "none"}, {"isolation": "gvisor"}],
    ids=["container", "sampled", "gvisor"],
)
def test_libraries_plan_for_the_guests_size(built, options):
    """DuckDB takes 80% of the memory that it finds."""
    with hutch.Sandbox(image=built, timeout="10m", **options) as box:
        assert box.call(SIZES, "sizes").value == [410, 512, 1]
        with box.session(memory="300m") as session:
            assert session.run(SIZES + "sizes()").value == [240, 300, 1]


def test_duckdb_does_so_under_landlock_too_and_joblibs_workers_can_use_psutil(built):
    workers = "import joblib; print(sum(joblib.Parallel(2)(joblib.delayed(abs)(n) for n in range(20))))"
    with hutch.Sandbox(image=built, isolation="landlock", timeout="10m") as box:
        planned, _, *cpus = box.call(SIZES, "sizes", memory="300m").value
        assert box.run(workers).to_text() == "status: ok\n[stdout]\n190"
    assert (planned, cpus) == (240, [1])


def test_a_default_session_outlives_its_workers_and_its_files_outlive_the_session(built):
    """Only the time limit is raised, for a busy machine."""
    with hutch.Sandbox(image=built, timeout="20m") as box, box.session() as session:
        session.write_file("sales.csv", analysis.sales_csv())
        *fitting, workers, excel = analysis.STEPS.values()
        for code in fitting:
            assert session.run(code).ok
        scores = session.run(workers)
        assert not scores.session_ended
        assert scores.limits_hit == ([] if scores.ok else ["memory"])  # the two workers only just do not fit
        assert session.run(workers.replace("n_jobs=2", "n_jobs=1")).ok
        verdict = session.run(excel).to_text()
        assert (
            "memory limit (memory) of 512m; raise it with the option memory; the session has ended" in verdict
        )
        assert set(session.list_files()) >= MADE
        assert session.read_file("revenue.png").startswith(b"\x89PNG")


def test_all_of_it_fits_in_the_mcp_servers_defaults(built, tmp_path):
    (tmp_path / "sales.csv").write_text(analysis.sales_csv())

    async def talk(call, _):
        await call("run_command", command="cp /data/sales.csv .")
        for code in analysis.STEPS.values():
            assert (
                text(await call("run_python", code=code)).splitlines()[0].removesuffix(" (no output)")
                == "status: ok"
            )
        assert set(text(await call("list_files")).split()) == MADE | {"sales.xlsx"}

    converse(
        talk, "--image", built, "--mount", f"{tmp_path}:/data", env={"HUTCH_HOME": os.environ["HUTCH_HOME"]}
    )
