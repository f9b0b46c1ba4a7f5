"""The same as `plsdet train`."""

import sys

from plsdet_torch.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
