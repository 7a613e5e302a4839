import collections
import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

import hutch
from support import DATA_ABSENT, FIRECRACKER_ABSENT, host, schedule
from support.tiers import every_tier
from support.tiers.microvm import KVM_MONITOR

# Tests open /dev/kvm only if asked to: inside another hypervisor, a guest can disturb the whole machine.
if not KVM_MONITOR:
    os.environ["HUTCH_MICROVM_KVM"] = "0"

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")
    parser.addoption("--save-counts", type=Path, help="keep this run's counts in a file")
    parser.addoption("--add-counts", type=Path, help="add a kept run's counts to the closing line")


def pytest_configure():
    host.settle()


@pytest.hookimpl(trylast=True)
def pytest_sessionstart(session):
    """Not pytest_report_header, which `-q` leaves out."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not session.config.option.collectonly:
        reporter.write_line(host.describe())


def _is_worker(config):
    return hasattr(config, "workerinput")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """The marks must be there before `-m` selects, and the order set after pytest has set its own."""
    schedule.mark(items)
    result = yield
    host.skip_what_cannot_run(items)
    if _is_worker(config):
        schedule.put_longest_first(items)
    return result


def pytest_runtest_protocol(item, nextitem):
    """Closes the session's fixtures after the microVM's tests: each idle machine uses a tenth of a core."""
    if nextitem and _is_worker(item.config) and schedule.ends_group("microvm", item, nextitem):
        return item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped(item.config, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped(collector.config, (yield))


def _may_skip(reason):
    return DATA_ABSENT in reason or FIRECRACKER_ABSENT in reason


def _fail_if_skipped(config, report):
    if report.skipped and config.option.no_skips and not _may_skip(str(report.longrepr)):
        report.outcome, report.longrepr = (
            "failed",
            f"skipped, which counts as a failure here: {report.longrepr}",
        )
    return report


def pytest_terminal_summary(terminalreporter, config):
    if config.option.durations is None:
        return
    reports = [each for kind in terminalreporter.stats.values() for each in kind]
    terminalreporter.section("slowest groups")
    for group, seconds in schedule.seconds_by_group(reports).most_common(config.option.durations or None):
        terminalreporter.write_line(f"{seconds:7.1f}s {group}")


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or config.option.collectonly or _is_worker(config):
        return
    counts = collections.Counter({kind: len(reports) for kind, reports in reporter.stats.items()})
    if config.option.add_counts:
        counts.update(json.loads(config.option.add_counts.read_text()))
    if config.option.save_counts:
        config.option.save_counts.write_text(json.dumps(counts))
    print(host.describe())
    print(
        f"{counts['passed']} passed, {counts['failed'] + counts['error']} failed, {counts['skipped']} skipped"
    )


@pytest.fixture(scope="session", autouse=True)
def _own_home(tmp_path_factory):
    """No test touches the user's stored data."""
    os.environ["HUTCH_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session", params=every_tier())
def tier(request):
    """Each way of confining a guest; see support/tiers."""
    request.param.prepare()
    host.skip_if_repeated(request.param)
    return request.param


@pytest.fixture(scope="session")
def tier_box(tier):
    with tier.open() as box:
        yield box


@pytest.fixture(scope="session")
def box():
    with hutch.Sandbox() as box:
        yield box
