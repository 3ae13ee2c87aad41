"""Tell the user how long training will take."""

import time
from collections.abc import Callable


def duration(seconds: float) -> str:
    """Return a rough length of time in words."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class Forecast:
    """Times the steps for five seconds, or a tenth of the run, and then speaks once."""

    def __init__(self, steps: int, log: Callable[[str], None]) -> None:
        self.steps, self.log, self.said = steps, log, False
        self.marks: list[tuple[int, float]] = []

    def __call__(self, step: int) -> None:
        if self.said:
            return
        now = time.monotonic()
        self.marks.append((step, now))
        first_step, started = self.marks[0]
        if step > first_step and (now - started > 5 or 10 * (step - first_step) >= self.steps):
            # The first steps are slow while memory is being claimed, so only the later half counts.
            middle_step, middle = self.marks[(len(self.marks) - 1) // 2]
            left = duration((now - middle) / (step - middle_step) * (self.steps - step))
            self.log(f"Expect about {left} more of training, and then the test.")
            self.said = True
