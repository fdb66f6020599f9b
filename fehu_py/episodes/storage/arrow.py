"""pyarrow's modules. They have no type annotations, so they are imported as `Any`."""

from typing import Any, TypeAlias

from fehu_py._core.extras import import_extra

pa = import_extra("pyarrow", "episodes")
pc = import_extra("pyarrow.compute", "episodes")
pq = import_extra("pyarrow.parquet", "episodes")

ArrowArray: TypeAlias = Any
ArrowTable: TypeAlias = Any
