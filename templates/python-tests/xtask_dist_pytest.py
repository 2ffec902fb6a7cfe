"""A plugin of pytest that chooses the tests for xtask-dist, and reports each on a line of JSON."""

from __future__ import annotations

import faulthandler
import json
import os
import sys
from collections.abc import Iterator

import pytest

SETTINGS = json.loads(os.environ["XTASK_DIST_PYTEST"])
NO_DEVICE = "xtask-dist: it needs a GPU"
# The real standard error, which pytest replaces while a test runs.
_stderr = os.dup(sys.stderr.fileno())
_reports: dict[str, list[pytest.TestReport]] = {}


def _write(name: str, outcome: str, seconds: float, output: str) -> None:
    # With pytest-xdist, the main process hears of every test too.
    if "PYTEST_XDIST_WORKER" not in os.environ:
        with open(SETTINGS["results"], "a", encoding="utf-8", errors="replace") as results:
            line = {"name": name, "outcome": outcome, "seconds": seconds, "output": output}
            results.write(json.dumps(line, ensure_ascii=False) + "\n")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if SETTINGS["only"] is not None:
        items[:] = [item for item in items if item.nodeid == SETTINGS["only"]]
    for item in items:
        if SETTINGS["skip"] is not None and SETTINGS["skip"] in item.nodeid:
            item.add_marker(pytest.mark.skip(reason=NO_DEVICE), append=False)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol() -> Iterator[None]:
    # Native code cannot be interrupted, so a test that takes too long ends the process.
    if SETTINGS["timeout"]:
        faulthandler.dump_traceback_later(SETTINGS["timeout"], exit=True, file=_stderr)
    yield
    if SETTINGS["timeout"]:
        faulthandler.cancel_dump_traceback_later()


def pytest_runtest_logstart(nodeid: str) -> None:
    _write(nodeid, "started", 0, "")


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    _reports.setdefault(report.nodeid, []).append(report)


def pytest_runtest_logfinish(nodeid: str) -> None:
    reports = _reports.pop(nodeid, [])
    if any(report.failed for report in reports):
        outcome = "failed"
    elif any(report.when == "call" and report.passed for report in reports):
        outcome = "passed"
    else:
        outcome = "skipped"
    output = "\n".join(report.longreprtext for report in reports if not report.passed)
    _write(nodeid, outcome, sum(report.duration for report in reports), output)
