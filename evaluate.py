"""The same as `activeview evaluate`."""

import sys

from activeview.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
