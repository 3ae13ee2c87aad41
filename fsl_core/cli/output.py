"""Keep messages apart from results."""

import sys

from tqdm import tqdm


def say(message: str) -> None:
    """Tell the user something without disturbing the results on standard output."""
    tqdm.write(message, file=sys.stderr)
