"""Time fehu_py beside its peers: `make bench`, or `make bench ARGS="spaces codec"`."""

import argparse
import importlib
import warnings

from benchmarks import report
from benchmarks.timing import Case, measure

SUITES = (
    *("spaces", "transforms", "codec", "plain", "envs", "vector", "batched", "remote", "episodes"),
    *("typed", "agents", "clients", "footprint", "scaling"),
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"some of {', '.join(SUITES)}; by default all")
    parser.add_argument("--only", default="", help="time only the cases that mention this")
    parser.add_argument("--write", action="store_true", help="update the figures in the docs")
    options = parser.parse_args()
    if options.write and (options.suites or options.only):
        parser.error("--write needs a whole run")
    # Gymnasium warns about list input. Printing that is not the work being timed.
    warnings.simplefilter("ignore")
    timings = []
    for suite in options.suites or SUITES:
        for case in importlib.import_module(f"benchmarks.{suite}").cases():
            label = f"{case.group}: {case.name}"
            if options.only in label:
                timing = measure(case) if isinstance(case, Case) else case
                print(f"{report.ratio(timing.speedup):>8}  {label}: {report.amounts(timing)}")
                timings.append(timing)
    groups = report.grouped(timings)
    if any(group.startswith("vector") for group, _ in groups):
        print(f"\n{report.steps(groups)}")
    print(f"\n{report.table(groups)}\n\nMisses:\n{report.misses(groups)}\n\n{report.machine()}")
    if options.write:
        report.write_docs(groups)


if __name__ == "__main__":
    main()
