"""The ranges of the settings that could otherwise exhaust a machine."""

from .errors import FewShotError

# Conv4 halves an image four times.
MIN_IMAGE_SIZE = 16
MAX_IMAGE_SIZE = 1024
# An interval needs two episodes.
MIN_EPISODES = 2
MAX_EPISODES = 100_000
MAX_SEED = 2**64 - 1


def require_within(what: str, value: float, low: int, high: int) -> None:
    """Fail, naming the range, unless `value` is in it."""
    if not low <= value <= high:
        raise FewShotError(
            f"The {what} must be {low} or more and at most {high:,}, not {value}."
        )
