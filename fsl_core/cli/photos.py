"""The commands for a user's own photos: `fit` and `predict`.

They import the classifier when they run, since scikit-learn takes a second to load.
"""

import argparse
from pathlib import Path

from ..data.labels import Columns
from ..errors import FewShotError
from ..system.storage import is_stream, is_tensor_file
from .output import say


def fit(args: argparse.Namespace) -> None:
    from ..classifier import FewShotClassifier, labelled_photos, require_replaceable
    from ..classifier.encoder import Encoder
    from ..classifier.labelled import predictions_in

    require_replaceable(args.out)
    sources = [Path(source).expanduser() for source in args.sources]
    saved = [source for source in sources if is_tensor_file(source)]
    photos = [source for source in sources if source not in saved]
    if is_tensor_file(args.out) and all(map(predictions_in, sources)):
        raise FewShotError(
            f"That would replace {args.out} by a classifier without its photos. To "
            f"add to it, run: fsl fit {args.out} {' '.join(args.sources)} --out "
            f"{args.out}"
        )
    earlier = [FewShotClassifier.load(path, args.device) for path in saved]
    if earlier and args.model:
        encoder = earlier[0].encoder_
        if not Encoder.named(args.model, encoder.device).is_same_model(encoder):
            raise FewShotError(
                f"{saved[0]} holds features of another model. Leave out --model, or "
                "pass the photos in place of that file."
            )
    classifier = FewShotClassifier(device=args.device)
    classifier.model = args.model or classifier.model
    columns = Columns(args.photo_column, args.label_column)
    known = [str(name) for each in earlier for name in each.classes_]
    with labelled_photos(
        *photos, columns=columns, known_classes=known, log=say
    ) as found:
        classifier.fit(*found, earlier=earlier).save(args.out)
    print(classifier.review_)
    say(f"The classifier is in {args.out}.")


def predict(args: argparse.Namespace) -> None:
    from ..classifier import FewShotClassifier, predict_folder

    classifier = FewShotClassifier.load(args.file, args.device)
    counts = predict_folder(classifier, args.photos, args.out, args.sheet, say)
    found = ", ".join(
        f"{counts[status]} {status}" for status in ("ok", "unsure", "error")
    )
    total = f"{counts.total()} photo{'s' * (counts.total() > 1)}"
    # A stream may be standard output itself, where the table must stand alone.
    report = say if is_stream(args.out) else print
    report(f"{total}: {found}. The predictions are in {args.out}.")
