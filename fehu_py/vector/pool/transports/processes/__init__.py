"""Worker processes on this machine: the caller's end, the worker's, and the sockets between."""
