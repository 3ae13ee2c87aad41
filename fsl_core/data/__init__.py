"""Images in (folders, csv files, benchmarks, the built-in sets); one uint8 tensor a
split out.
"""

from ..imageset import ImageSet, as_input
from .reader import read_image
from .sources import DATA_SETS, load, public_name, usual_size

__all__ = [
    "DATA_SETS",
    "ImageSet",
    "as_input",
    "load",
    "public_name",
    "read_image",
    "usual_size",
]
