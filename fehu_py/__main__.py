"""`python -m fehu_py`, which is the `fehu` command."""

import sys

from fehu_py.cli import main

if __name__ == "__main__":
    sys.exit(main())
