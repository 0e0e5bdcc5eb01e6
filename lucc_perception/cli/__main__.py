"""`python -m lucc_perception.cli`, which is `lucc`."""

import sys

from lucc_perception.cli.main import main

sys.exit(main())
