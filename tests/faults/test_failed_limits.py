"""A limit that cannot be set, measured or kept is an error, and never a result."""

import pytest

import hutch
from support import faults

BUSY = "import time\nend = time.monotonic() + 1\nwhile time.monotonic() < end: pass"


@pytest.fixture
def fail(box, tmp_path, monkeypatch):
    if "cgroup" not in box.info.layers:
        pytest.skip("this host gives hutch no cgroup")
    return faults.inject(tmp_path, monkeypatch)


def test_a_snippet_does_not_start_if_its_guest_cannot_be_measured(fail):
    with hutch.Sandbox() as box, box.session() as session:
        assert session.run("1").value == 1
        fail(faults.CPU_TIME, "once")
        with pytest.raises(hutch.SandboxError, match="cannot measure the guest"):
            session.run("2")


def test_with_no_cpu_controller_the_share_is_kept_by_pausing_or_the_run_fails(fail):
    fail(faults.CPU_CAP)
    with hutch.Sandbox(cpus=0.1) as box:
        result = box.run(BUSY)
        assert result.ok and result.usage.cpu_ms < 300
        fail(faults.FREEZER)
        with pytest.raises(hutch.SandboxError, match="cannot keep the guest to its CPU share"):
            box.run(BUSY.replace("+ 1", "+ 5"))


@pytest.mark.parametrize("limit", [faults.MEMORY_LIMIT, faults.PROCESS_LIMIT], ids=["memory", "processes"])
def test_a_limit_that_the_kernel_did_not_take_is_noticed(fail, limit):
    hutch.Sandbox().close()  # the control
    fail(limit, "ignored")
    with pytest.raises(hutch.UnavailableError, match="cannot limit"):
        hutch.Sandbox()


def test_a_run_whose_last_measurement_fails_has_no_result(fail):
    """That measurement is what would show a kill for memory."""
    with hutch.Sandbox() as box:
        tools = {"spoil": lambda: fail(faults.CPU_TIME)}
        with pytest.raises(hutch.SandboxError, match="cannot measure the guest"):
            box.run("spoil()", tools=tools)


def test_a_session_that_cannot_be_paused_is_a_fault_and_not_a_crash(fail):
    with (
        hutch.Sandbox() as box,
        box.session(tools={"spoil": lambda: fail(faults.FREEZER, "once")}) as session,
    ):
        assert session.run("1").value == 1
        with pytest.raises(hutch.SandboxError, match="cannot resume the guest"):
            session.run("spoil()")


def test_a_session_that_cannot_be_counted_in_the_totals_is_a_fault(fail):
    with hutch.Sandbox() as box, box.session() as session:
        assert session.run("1").value == 1
        fail(faults.MEMORY_DETAIL)
        with pytest.raises(hutch.SandboxError, match="cannot measure the guest"):
            session.run("2")
