import importlib
import sys

from benchmarks.timing import measure

for suite in sys.argv[1:]:
    for case in importlib.import_module(f"benchmarks.{suite}").cases():
        timing = measure(case)
        print(
            f"{case.group} {case.name}: {timing.ours:.2f} {timing.peer:.2f} {timing.speedup:.2f}x"
        )
