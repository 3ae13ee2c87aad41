"""Read a pickle of NumPy arrays.

An ordinary pickle can run any code as it is opened.
"""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

# The functions by which NumPy rebuilds what it has pickled. Their module moved in NumPy
# 2.
_REBUILDERS = {
    "_reconstruct": np.empty(0).__reduce__()[0],
    "scalar": np.int64(0).__reduce__()[0],
    "ndarray": np.ndarray,
    "dtype": np.dtype,
}


def _latin1(text: str, encoding: str) -> bytes:
    return text.encode("latin1")


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _REBUILDERS:
            return _REBUILDERS[name]
        if (module, name) == ("_codecs", "encode"):
            return _latin1  # How Python 3 writes bytes for Python 2.
        raise pickle.UnpicklingError(f"it holds {module}.{name}, which is not an array")


def load_arrays(path: Path) -> Any:
    """Return a pickle's arrays, lists and dictionaries, and refuse anything else."""
    with path.open("rb") as file:
        try:
            # The benchmarks were pickled by Python 2, whose arrays need this encoding.
            return _ArraysOnly(file, encoding="latin1").load()
        except EOFError:
            raise pickle.UnpicklingError(f"{path.name} is cut off") from None
