"""The same as `activeview train`."""

import sys

from activeview.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
