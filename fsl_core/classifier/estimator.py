"""A scikit-learn classifier of photos."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d
from torch import Tensor

from ..data.reader import Photo, read_batches
from ..errors import FewShotError
from ..system.devices import pick_device
from ..system.storage import is_stream, load_tensors, save_tensors
from .encoder import BATCH, DEFAULT_MODEL, Encoder
from .review import Review, review
from .support import Support, embed_photos, joined

FORMAT = 2
KIND = "classifier"


class Judgement(NamedTuple):
    """Each photo's probabilities, and whether it is unsure for two reasons."""

    probabilities: np.ndarray
    too_close: np.ndarray
    strange: np.ndarray


def _labels(y: Any) -> np.ndarray:
    # As objects, since NumPy would turn a NaN among strings into the class "nan".
    for row, label in enumerate(np.asarray(y, dtype=object).ravel()):
        if pd.isna(label) or not str(label).strip():
            raise FewShotError(
                f"Photo {row} has no label ({label!r}). Label it or leave it out."
            )
        if isinstance(label, float) and not label.is_integer():
            raise FewShotError(
                f"Photo {row} has the label {label}, which is not a class."
            )
    return column_or_1d(y)


def _photos(X: Any) -> list[Photo]:
    if isinstance(X, str | Path) or not np.iterable(X):
        raise FewShotError("Pass a list of photos. For one photo, write [photo].")
    shape = tuple(getattr(X, "shape", ()))
    if shape[1:] == (1,):
        # A table with one column of paths, as a ColumnTransformer passes on.
        return list(np.asarray(X)[:, 0])
    if len(shape) == 2 or shape[2:] in ((3,), (4,)):
        raise FewShotError(
            f"An array of shape {shape} is not a list of photos. Write [photo]."
        )
    return list(X)


def require_replaceable(path: Path) -> None:
    """Fail if saving to `path` would destroy anything but an earlier classifier."""
    if path.is_dir():
        raise FewShotError(
            f"{path} is a folder. Name a file, such as {path / 'my.fsl'}."
        )
    if path.exists() and not is_stream(path) and path.stat().st_size:
        remedy = "It is left as it is: choose another name."
        if load_tensors(path, remedy)[1].get("kind") != KIND:
            raise FewShotError(
                f"{path} exists and is not a fitted classifier. {remedy}"
            )


def _distances(features: Tensor, others: Tensor) -> Tensor:
    return torch.cdist(features.flatten(1), others.flatten(1))


class FewShotClassifier(ClassifierMixin, BaseEstimator):
    """Classifies photos, given as paths, PIL images or arrays, from a few of each
    class.

    `model` is a timm model's name, or the folder of a run trained with `fsl run`. After
    `fit`, `review_` holds the held-out accuracy with its interval, the confusions, and
    doubtful photos.
    """

    def __init__(
        self, model: str | Path = DEFAULT_MODEL, device: str | None = None
    ) -> None:
        self.model = model
        self.device = device

    def fit(
        self,
        X: Any,
        y: Any,
        names: Sequence[str] = (),
        earlier: Sequence["FewShotClassifier"] = (),
    ) -> "FewShotClassifier":
        """Learn the classes `y` of the photos `X`.

        `names` are what `review_` calls the photos. `earlier` classifiers bring their
        model and their own photos. A photo that comes again takes its new label.
        """
        photos = _photos(X)
        y = _labels(y)
        parts = [
            part for part in (*(each.classes_ for each in earlier), y) if len(part)
        ]
        classes = np.unique(np.concatenate(parts or [y]))
        if len(photos) != len(y) or len(classes) < 2:
            raise FewShotError(
                "Fitting needs one label for each photo, and at least 2 classes; got "
                f"{len(photos)} photos, {len(y)} labels and the classes "
                f"{classes.tolist()}."
            )
        encoder = self._encoder(earlier)
        encoder.method.require_ways(len(classes))

        supports = []
        for each in earlier:
            numbers = torch.from_numpy(
                classes.searchsorted(each.classes_.astype(classes.dtype))
            )
            supports.append(replace(each.support_, labels=numbers[each.labels_]))
        if photos:
            names = list(names) or [
                "/".join(Path(photo).parts[-2:])
                if isinstance(photo, str | Path)
                else f"photo {i}"
                for i, photo in enumerate(photos)
            ]
            labels = classes.searchsorted(y.astype(classes.dtype))
            supports.append(embed_photos(encoder, photos, labels, names))
        support = reduce(joined, supports)
        # New labels may have taken a class's last photo.
        present, relabelled = support.labels.unique(return_inverse=True)
        support = replace(support, labels=relabelled)
        classes = classes[present.numpy()]
        if len(classes) < 2:
            raise FewShotError(
                f"The new labels leave only the class {str(classes[0])!r}."
            )

        self.review_, temperature = review(
            encoder.adapt, support, list(map(str, classes))
        )
        # One labelled photo in twenty lies this far from all others but its own copies.
        gaps = _distances(support.features, support.features)
        gaps[support.groups[:, None] == support.groups] = torch.inf
        novelty_distance = float(gaps.amin(1).quantile(0.95, interpolation="higher"))
        return self._adopt(encoder, support, classes, temperature, novelty_distance)

    def _encoder(self, earlier: Sequence["FewShotClassifier"]) -> Encoder:
        if not earlier:
            return Encoder.named(self.model, pick_device(self.device))
        if not all(
            each.encoder_.is_same_model(earlier[0].encoder_) for each in earlier[1:]
        ):
            raise FewShotError(
                "These classifiers have different models, so their features cannot "
                "be mixed. Keep one, and pass the others' photos."
            )
        self.model = earlier[0].model
        return earlier[0].encoder_

    def _adopt(
        self,
        encoder: Encoder,
        support: Support,
        classes: np.ndarray,
        temperature: float,
        novelty_distance: float,
    ) -> "FewShotClassifier":
        self.encoder_ = encoder
        self.support_ = support
        self.features_ = support.features
        self.labels_ = support.labels
        self.classes_ = classes
        self.temperature_ = temperature
        self.novelty_distance_ = novelty_distance
        self._score = encoder.adapt(self.features_, self.labels_, len(classes))
        return self

    def __getstate__(self) -> dict[str, Any]:
        # scikit-learn copies fitted estimators between its workers, and a closure
        # cannot travel.
        return {name: value for name, value in vars(self).items() if name != "_score"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "encoder_" in state:
            self._score = self.encoder_.adapt(
                self.features_, self.labels_, len(self.classes_)
            )

    def judge_pixels(self, pixels: list[np.ndarray]) -> Judgement:
        """Judge pictures that have already been read."""
        return self.judge_features(self.encoder_.embed_fast(pixels))

    def judge_features(self, features: Tensor) -> Judgement:
        """Judge pictures that have already been embedded."""
        probabilities = (self._score(features).double() / self.temperature_).softmax(1)
        best, second = probabilities.topk(2).values.unbind(1)
        strange = _distances(features, self.features_).amin(1) > self.novelty_distance_
        return Judgement(
            probabilities.numpy(), (best < 2 * second).numpy(), strange.numpy()
        )

    def _judge(self, X: Any) -> Judgement:
        check_is_fitted(self, "classes_")
        size = self.encoder_.plan["size"]
        batches = read_batches(_photos(X), size, BATCH, draft=True)
        nothing = Judgement(
            np.empty((0, len(self.classes_))), np.empty(0, bool), np.empty(0, bool)
        )
        columns = zip(nothing, *map(self.judge_pixels, batches), strict=True)
        return Judgement(*map(np.concatenate, columns))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each photo's probability of each class in `classes_`."""
        return self._judge(X).probabilities

    def predict(self, X: Any) -> np.ndarray:
        """Return each photo's likeliest class."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def unsure(self, X: Any) -> np.ndarray:
        """Return if each photo is unlike every labelled one, or too close to call."""
        judgement = self._judge(X)
        return judgement.too_close | judgement.strange

    def save(self, path: str | Path) -> None:
        """Write everything that prediction needs, the model's weights included, to one
        file.
        """
        check_is_fitted(self, "classes_")
        require_replaceable(Path(path))
        weights = {
            f"weights/{n}": t for n, t in self.encoder_.method.state_dict().items()
        }
        info = {
            "format": FORMAT,
            "kind": KIND,
            "model": Path(self.model).name,
            "plan": self.encoder_.plan,
            "classes": self.classes_.tolist(),
            "temperature": self.temperature_,
            "reach": self.novelty_distance_,
            "review": asdict(self.review_),
            "names": self.support_.names,
            "groups": self.support_.groups.tolist(),
        }
        save_tensors(
            Path(path),
            weights | {"features": self.features_, "labels": self.labels_},
            info,
        )

    @classmethod
    def load(cls, path: str | Path, device: str | None = None) -> "FewShotClassifier":
        """Read what `save` wrote.

        It needs no network, and runs no code from the file.
        """
        remedy = "Name a file that `fsl fit` wrote."
        tensors, info = load_tensors(Path(path), remedy)
        if info.get("kind") != KIND:
            raise FewShotError(f"{path} is not a fitted classifier. {remedy}")
        if info["format"] > FORMAT:
            raise FewShotError(
                f"{path} has format {info['format']}. Upgrade fsl_core to read it."
            )
        features = tensors.pop("features")
        labels = tensors.pop("labels")
        # Format 1 has neither names nor groups.
        groups = torch.tensor(info.get("groups", range(len(labels))))
        names = info.get(
            "names", [f"photo {i} of {Path(path).name}" for i in range(len(labels))]
        )
        support = Support(features, labels, groups, names)
        classes = np.array(info["classes"])
        weights = {
            name.removeprefix("weights/"): tensor for name, tensor in tensors.items()
        }
        encoder = Encoder.rebuilt(info["plan"], weights, pick_device(device))
        classifier = cls(info["model"], device)
        classifier.review_ = Review(**info["review"])
        return classifier._adopt(
            encoder, support, classes, info["temperature"], info["reach"]
        )
