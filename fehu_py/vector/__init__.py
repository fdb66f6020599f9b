"""Many environments stepped as one: in this process, on workers or on Ray. See docs/vector.md."""

from fehu_py._core.pickling import name_publicly
from fehu_py.vector.base import BaseVectorEnv
from fehu_py.vector.batch.batch_env import BatchEnv
from fehu_py.vector.errors import EnvError, WorkerError, WorkerTimeoutError
from fehu_py.vector.pool import RayVectorEnv, VectorEnv
from fehu_py.vector.step import VectorStep
from fehu_py.vector.wrappers.base import VectorWrapper

__all__ = [
    "BaseVectorEnv",
    "BatchEnv",
    "EnvError",
    "RayVectorEnv",
    "VectorEnv",
    "VectorStep",
    "VectorWrapper",
    "WorkerError",
    "WorkerTimeoutError",
]

name_publicly(__name__)
