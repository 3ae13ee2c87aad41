"""From a few labelled photos to predictions for new ones."""

from .estimator import FewShotClassifier, require_replaceable
from .labelled import labelled_photos
from .predictions import predict_folder

__all__ = [
    "FewShotClassifier",
    "labelled_photos",
    "predict_folder",
    "require_replaceable",
]
