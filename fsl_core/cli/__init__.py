"""The `fsl` command."""

import io
import sys
from collections.abc import Sequence

import torch

from ..errors import FewShotError, OutOfTime
from ..system.devices import keep_freed_memory
from ..system.ranks import joined
from .arguments import make_parser
from .commands import COMMANDS
from .output import say


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command.

    Returns 0 on success or a clean stop, 2 on bad input, 130 on Ctrl-C.
    """
    parser = make_parser()
    args, settings = parser.parse_known_args(argv)
    if settings and args.command != "run":
        parser.error(f"unrecognized arguments: {' '.join(settings)}")
    args.settings = settings
    keep_freed_memory()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Redirected on Windows, it has a code page that may lack a class name's
            # letters.
            stream.reconfigure(errors="backslashreplace")
    try:
        with joined() as args.rank:
            if args.rank.count > 1 and args.command not in ("evaluate", "reproduce"):
                raise FewShotError(
                    "Only `evaluate` and `reproduce` share work under torchrun."
                )
            COMMANDS[args.command](args)
    except (FewShotError, OSError) as error:
        say(f"fsl: {error}")
        return 2
    except (MemoryError, torch.OutOfMemoryError):
        say(
            "fsl: Out of memory. Try a smaller --image-size, or fewer ways, shots or "
            "queries."
        )
        return 2
    except OutOfTime as stop:
        say(f"{stop} The time limit has passed. Repeat the command to carry on.")
    except KeyboardInterrupt:
        say(
            "Interrupted. Nothing saved earlier is lost; repeat the command to carry "
            "on."
        )
        return 130
    return 0
