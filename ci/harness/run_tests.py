"""Chooses tests, installs what they need, runs those that can run, and lists the rest. `ci/test` runs this."""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from dataclasses import dataclass

from needs import NEEDS
from provision import Plan, bullets, fail, lacking, missing_prerequisites, use_installed_tools

CARGO_TEST = ["cargo", "test", "--locked", "--no-fail-fast"]


@dataclass
class Test:
    name: str
    needs: list[str]


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="ci/test",
        usage="%(prog)s [--full] [--require-all] [--list] [NAME...] [-- HARNESS-OPTION...]",
        description="Runs the tests, after installing the clients and servers that they need.",
        epilog="Example: ci/test maven -- --nocapture",
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="run only the tests whose names contain this")
    parser.add_argument("--full", action="store_true", help="also run the slow tests, which are named full_*")
    parser.add_argument("--require-all", action="store_true", help="fail if this machine cannot run a chosen test")
    parser.add_argument("--list", action="store_true", help="print the chosen tests and their needs, and stop")
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_intermixed_args(arguments[:end])
    options.harness = arguments[end + 1 :]
    return options


def ask_harness(*arguments: str) -> str:
    """What the test programs print for these arguments."""
    finished = subprocess.run([*CARGO_TEST, "--tests", "--", *arguments], capture_output=True, text=True)
    if finished.returncode != 0:
        sys.exit(finished.stdout + finished.stderr)
    return finished.stdout


def list_names(*arguments: str) -> list[str]:
    return re.findall(r"^(\S+): test$", ask_harness("--list", *arguments), re.MULTILINE)


def parse_needs(test: str, reason: str) -> list[str]:
    help = f'write #[ignore = "needs NEED, NEED"], with any of {", ".join(sorted(NEEDS))}'
    if not reason.startswith("needs "):
        fail(f"{test} is ignored, and does not declare its needs", help)
    needs = reason.removeprefix("needs ").split(", ")
    for need in needs:
        if need not in NEEDS:
            fail(f"{test} needs `{need}`, which ci/harness/needs.py does not define", help)
    return needs


def with_needs(names: list[str]) -> list[Test]:
    """These tests, each with the needs that its `#[ignore]` declares."""
    ignored = [name for name in list_names("--ignored") if name in names]
    reasons = {}
    if ignored:
        # `--list` shows no reasons. A run of only the ignored tests runs nothing, and prints them.
        report = ask_harness("--color=never", "--exact", *ignored)
        reasons = dict(re.findall(r"^test (\S+) .*?\.\.\. ignored, (.*)$", report, re.MULTILINE))
    return [Test(name, parse_needs(name, reasons.get(name, "")) if name in ignored else []) for name in names]


def choose(tests: list[str], options: argparse.Namespace) -> list[str]:
    """The names of the unit and integration tests that the command line asks for."""
    eligible = [test for test in tests if options.full or "::full_" not in test]
    for name in options.names:
        if any(name in test for test in eligible):
            continue
        if any(name in test for test in tests):
            fail(f"`{name}` matches only tests that are named full_*", "add --full")
        fail(f"`{name}` matches no test", "`ci/test --full --list` lists them all")
    return [test for test in eligible if not options.names or any(name in test for name in options.names)]


def not_run_report(plan: Plan, tests: list[Test]) -> str:
    """Names each test that cannot run with what it lacks, and then why each of those is lacking."""
    lines = [f"{test.name} lacks {', '.join(filter(plan.lack, test.needs))}" for test in tests]
    needs = sorted({need for test in tests for need in test.needs})
    return f"Not run on this machine ({len(tests)}):{bullets(lines)}\nWhat is lacking:{bullets(lacking(plan, needs))}"


def blocked(plan: Plan, tests: list[Test]) -> list[Test]:
    return [test for test in tests if any(plan.lack(need) for need in test.needs)]


def require_all(plan: Plan, tests: list[Test]) -> None:
    if not_run := blocked(plan, tests):
        print(not_run_report(plan, not_run), file=sys.stderr)
        sys.exit("error: --require-all is set, and this machine cannot run every test")


def main(options: argparse.Namespace) -> None:
    use_installed_tools()
    if missing := missing_prerequisites():
        fail(f"this machine lacks:{bullets(missing)}", "install these, and run ci/test again")
    if subprocess.run([*CARGO_TEST, "--tests", "--no-run"]).returncode != 0:
        sys.exit("error: the tests do not compile")
    chosen = with_needs(choose(list_names(), options))
    if options.list:
        for test in chosen:
            print(f"{test.name}: needs {', '.join(test.needs) or 'nothing'}")
        return

    plan = Plan(need for test in chosen for need in test.needs)
    if options.require_all:
        require_all(plan, chosen)
    # Nothing is installed for a test that cannot run anyway.
    hopeless = blocked(plan, chosen)
    plan.install(need for test in chosen if test not in hopeless for need in test.needs)
    if options.require_all:
        require_all(plan, chosen)

    not_run = blocked(plan, chosen)
    runnable = [test.name for test in chosen if test not in not_run]
    commands = []
    if runnable:
        commands.append([*CARGO_TEST, "--tests", "--", "--include-ignored", *options.harness, "--exact", *runnable])
    if not options.names:
        commands.append([*CARGO_TEST, "--doc"])
    statuses = [subprocess.run(command).returncode for command in commands]

    if not_run:
        print(not_run_report(plan, not_run))
    if not options.full and not options.names:
        print("Not run: the tests named full_*. ci/test --full runs them.")
    if not options.names:
        print("Not run: device tests on a GPU. xtask-dist test --require-device runs them.")
    sys.stdout.flush()
    if plan.failed:
        sys.exit(f"error: cannot install {', '.join(plan.failed)}; the installer's output is above")
    if not runnable:
        sys.exit("error: this machine cannot run any of the chosen tests")
    if any(statuses):
        sys.exit("error: some tests failed")


if __name__ == "__main__":
    main(parse_arguments(sys.argv[1:]))
