"""A scikit-learn classifier of photos."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d
from torch import Tensor

from ..data.reader import Photo, read_batches
from ..devices import pick_device
from ..errors import FewShotError
from ..storage import load_tensors, save_tensors
from .encoder import BATCH, DEFAULT_MODEL, Encoder
from .review import Review, best_temperature, duplicate_pairs, held_out_scores, review, thumbnails

FORMAT, KIND = 2, "classifier"


def _photos(X: Any) -> list[Photo]:
    if isinstance(X, str | Path) or not np.iterable(X):
        raise FewShotError("Pass a list of photos. For one photo, write [photo].")
    shape = tuple(getattr(X, "shape", ()))
    if shape[1:] == (1,):
        # A table with one column of paths, as a ColumnTransformer passes on.
        return list(np.asarray(X)[:, 0])
    if len(shape) == 2 or shape[2:] in ((3,), (4,)):
        raise FewShotError(f"An array of shape {shape} is not a list of photos. Write [photo].")
    return list(X)


def require_replaceable(path: Path) -> None:
    """Fail if saving to `path` would destroy anything but an earlier classifier."""
    if path.is_dir():
        raise FewShotError(f"{path} is a folder. Name a file, such as {path / 'my.fsl'}.")
    if path.exists() and path.stat().st_size:
        remedy = "It is left as it is: choose another name."
        if load_tensors(path, remedy)[1].get("kind") != KIND:
            raise FewShotError(f"{path} exists and is not a fitted classifier. {remedy}")


def _distances(features: Tensor, others: Tensor) -> Tensor:
    return torch.cdist(features.flatten(1), others.flatten(1))


class FewShotClassifier(ClassifierMixin, BaseEstimator):
    """Classifies photos, given as paths, PIL images or arrays, from a few of each class.

    `model` is a timm model's name, or the folder of a run trained with `fsl run`. After `fit`,
    `review_` holds the held-out accuracy with its interval, the confusions, and doubtful photos.
    """

    def __init__(self, model: str | Path = DEFAULT_MODEL, device: str | None = None) -> None:
        self.model, self.device = model, device

    def fit(self, X: Any, y: Any, names: Sequence[str] = ()) -> "FewShotClassifier":
        """Learn the classes `y` of the photos `X`. `names` are what `review_` calls the photos."""
        photos, y = _photos(X), column_or_1d(y)
        check_classification_targets(y)
        classes, numbers = np.unique(y, return_inverse=True)
        if len(photos) != len(y) or len(classes) < 2:
            raise FewShotError(
                "Fitting needs one label for each photo, and at least 2 classes; got "
                f"{len(photos)} photos, {len(y)} labels and {len(classes)} classes."
            )
        encoder = Encoder.named(self.model, pick_device(self.device))
        encoder.method.require_ways(len(classes))
        batches = read_batches(photos, encoder.plan["size"], BATCH)
        parts = [(encoder.embed(pixels), thumbnails(pixels)) for pixels in batches]
        features, small = map(torch.cat, zip(*parts, strict=True))
        names = names or [
            "/".join(Path(photo).parts[-2:]) if isinstance(photo, str | Path) else f"photo {i}"
            for i, photo in enumerate(photos)
        ]

        # A copy counts once. Held out beside its twin, it would be right for free.
        pairs = duplicate_pairs(small)
        copies = {second for first, second in pairs if numbers[first] == numbers[second]}
        kept = [i for i in range(len(photos)) if i not in copies]
        features, labels = features[kept], torch.from_numpy(numbers[kept])

        scores = held_out_scores(encoder.adapt, features, labels, len(classes))
        tested = ~scores.isnan().any(1)
        scores, truth = scores[tested], labels[tested]
        temperature = best_temperature(scores, truth) if len(truth) else 1.0
        self.review_ = review(
            scores / temperature,
            truth,
            [names[kept[i]] for i in tested.nonzero()[:, 0]],
            list(map(str, classes)),
            np.bincount(numbers).tolist(),
            [[names[first], names[second]] for first, second in pairs],
        )
        # One labelled photo in twenty lies this far from all the others.
        gaps = _distances(features, features).fill_diagonal_(torch.inf).amin(1)
        reach = float(gaps.quantile(0.95, interpolation="higher"))
        return self._adopt(encoder, features, labels, classes, temperature, reach)

    def _adopt(
        self,
        encoder: Encoder,
        features: Tensor,
        labels: Tensor,
        classes: np.ndarray,
        temperature: float,
        reach: float,
    ) -> "FewShotClassifier":
        self.encoder_, self.features_, self.labels_ = encoder, features, labels
        self.classes_, self.temperature_, self.reach_ = classes, temperature, reach
        self._score = encoder.adapt(features, labels, len(classes))
        return self

    def __getstate__(self) -> dict[str, Any]:
        # scikit-learn copies fitted estimators between its workers, and a closure cannot travel.
        return {name: value for name, value in vars(self).items() if name != "_score"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "encoder_" in state:
            self._score = self.encoder_.adapt(self.features_, self.labels_, len(self.classes_))

    def judge_pixels(self, pixels: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities of pictures already read, and whether each is unsure."""
        features = self.encoder_.embed(pixels)
        probabilities = (self._score(features).double() / self.temperature_).softmax(1)
        best, second = probabilities.topk(2).values.unbind(1)
        strange = _distances(features, self.features_).amin(1) > self.reach_
        return probabilities.numpy(), (strange | (best < 2 * second)).numpy()

    def _judge(self, X: Any) -> list[np.ndarray]:
        check_is_fitted(self, "classes_")
        batches = read_batches(_photos(X), self.encoder_.plan["size"], BATCH)
        nothing = np.empty((0, len(self.classes_))), np.empty(0, dtype=bool)
        return list(
            map(np.concatenate, zip(nothing, *map(self.judge_pixels, batches), strict=True))
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each photo's probability of each class in `classes_`."""
        return self._judge(X)[0]

    def predict(self, X: Any) -> np.ndarray:
        """Return each photo's likeliest class."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def unsure(self, X: Any) -> np.ndarray:
        """Return whether each photo is unlike every labelled one, or too close to call."""
        return self._judge(X)[1]

    def save(self, path: str | Path) -> None:
        """Write everything that prediction needs, the model's weights included, to one file."""
        check_is_fitted(self, "classes_")
        require_replaceable(Path(path))
        weights = {f"weights/{n}": t for n, t in self.encoder_.method.state_dict().items()}
        info = {
            "format": FORMAT,
            "kind": KIND,
            "model": Path(self.model).name,
            "plan": self.encoder_.plan,
            "classes": self.classes_.tolist(),
            "temperature": self.temperature_,
            "reach": self.reach_,
            "review": asdict(self.review_),
        }
        save_tensors(
            Path(path), weights | {"features": self.features_, "labels": self.labels_}, info
        )

    @classmethod
    def load(cls, path: str | Path, device: str | None = None) -> "FewShotClassifier":
        """Read what `save` wrote. It needs no network, and runs no code from the file."""
        remedy = "Name a file that `fsl fit` wrote."
        tensors, info = load_tensors(Path(path), remedy)
        if info.get("kind") != KIND:
            raise FewShotError(f"{path} is not a fitted classifier. {remedy}")
        if info["format"] > FORMAT:
            raise FewShotError(f"{path} has format {info['format']}. Upgrade fsl_core to read it.")
        support = tensors.pop("features"), tensors.pop("labels"), np.array(info["classes"])
        weights = {name.removeprefix("weights/"): tensor for name, tensor in tensors.items()}
        encoder = Encoder.rebuilt(info["plan"], weights, pick_device(device))
        classifier = cls(info["model"], device)
        classifier.review_ = Review(**info["review"])
        return classifier._adopt(encoder, *support, info["temperature"], info["reach"])
