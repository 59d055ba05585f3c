"""`python -m gemmlab` is the `gemmlab` command."""

import os
import sys

from ._notebook import command

os.execvp(command(), ["gemmlab", *sys.argv[1:]])
