"""The same as `plsdet detect`."""

import sys

from plsdet_torch.cli import main

if __name__ == "__main__":
    sys.exit(main(["detect", *sys.argv[1:]]))
