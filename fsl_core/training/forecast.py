"""Tell the user how long training will take."""

import time
from collections.abc import Callable


def duration(seconds: float) -> str:
    """Return a rough length of time in words."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class Forecast:
    """Times the steps for two seconds, or a tenth of the run, and then speaks once."""

    def __init__(self, steps: int, log: Callable[[str], None]) -> None:
        self.steps, self.log, self.said = steps, log, False
        self.start: tuple[int, float] | None = None

    def __call__(self, step: int) -> None:
        # Timing starts at the first call, which leaves out the slow first step.
        self.start = self.start or (step, time.monotonic())
        done, elapsed = step - self.start[0], time.monotonic() - self.start[1]
        if done and not self.said and (elapsed > 2 or 10 * done >= self.steps):
            left = duration(elapsed / done * (self.steps - step))
            self.log(f"Expect about {left} more of training, and then the test.")
            self.said = True
