"""`python -m optimus_hf` is the `optimus-hf` command."""

import sys

from .cli import main

sys.exit(main())
