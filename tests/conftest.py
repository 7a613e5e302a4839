import collections
import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

import hutch
from support import DATA_ABSENT
from support.tiers import every_tier

# Tests never open the real /dev/kvm: inside another hypervisor, a guest can disturb the whole machine.
os.environ["HUTCH_MICROVM_KVM"] = "0"

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")
    parser.addoption("--save-counts", type=Path, help="keep this run's counts in a file")
    parser.addoption("--add-counts", type=Path, help="add a kept run's counts to the closing line")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped(item.config, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped(collector.config, (yield))


def _fail_if_skipped(config, report):
    if report.skipped and config.option.no_skips and DATA_ABSENT not in str(report.longrepr):
        report.outcome, report.longrepr = (
            "failed",
            f"skipped, which counts as a failure here: {report.longrepr}",
        )
    return report


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or config.option.collectonly:
        return
    counts = collections.Counter({kind: len(reports) for kind, reports in reporter.stats.items()})
    if config.option.add_counts:
        counts.update(json.loads(config.option.add_counts.read_text()))
    if config.option.save_counts:
        config.option.save_counts.write_text(json.dumps(counts))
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
    return request.param


@pytest.fixture(scope="session")
def tier_box(tier):
    with tier.open() as box:
        yield box


@pytest.fixture(scope="session")
def box():
    with hutch.Sandbox() as box:
        yield box
