"""What a board's commands share: one line for an error, an exit code, and a clean stop."""

import signal
import sys
from typing import Callable

from edgekit.runtime.errors import EdgekitError, Exit


def exit_code_of(command: Callable[[], None]) -> int:
    # As a container's first process, Python would ignore `docker stop`.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(Exit.DONE))
    try:
        command()
    except (EdgekitError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return int(getattr(error, "exit_code", Exit.BAD_INPUT))
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    return Exit.DONE
