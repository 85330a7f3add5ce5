"""python -m tests.soak --faults 200 --seed 1"""

import sys

from tests.soak import clock

clock.install()

from tests.soak import sockets  # noqa: E402

sockets.install()

from tests.soak.command import main  # noqa: E402

sys.exit(main())
