"""An environment in another process or on another machine, over WebSocket: see docs/remote.md.

Nothing is unpickled or evaluated on either side.
"""

from fehu_py._core.extras import needs_extra
from fehu_py._core.pickling import name_publicly

with needs_extra("remote"):
    from fehu_py.remote.client import connect
    from fehu_py.remote.protocol import RemoteConnectionError, RemoteEnvError, RemoteTimeoutError
    from fehu_py.remote.server import Server, serve

__all__ = [
    "RemoteConnectionError",
    "RemoteEnvError",
    "RemoteTimeoutError",
    "Server",
    "connect",
    "serve",
]

name_publicly(__name__)
