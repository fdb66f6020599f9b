"""Refuse a circle of imports, also one that runs through a function. `make lint` runs this."""

import graphlib
import sys

import grimp


def main(package: str) -> int:
    graph = grimp.build_graph(package, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        print("These modules import each other:", " -> ".join(reversed(error.args[1])))
        return 1
    print("No module imports itself through others.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
