"""Prints the variant that loads here, why, or how to install the best one."""

import sys

from {{ loader }}.__main__ import main

if __name__ == "__main__":
    sys.exit(main())
