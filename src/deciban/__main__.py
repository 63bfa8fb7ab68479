"""`python -m deciban`."""

import sys

from deciban.cli import main

if __name__ == "__main__":
    sys.exit(main())
