import json
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import randn, tiny_recipe
from photos import COLOURS, photo
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fsl_core import FewShotClassifier, FewShotError, recorded, run
from fsl_core.classifier import encoder, holdout
from fsl_core.classifier.review import review
from fsl_core.classifier.support import Support
from fsl_core.data import read_image
from fsl_core.methods import METHODS, Pretrained
from fsl_core.methods.pretrained import RIDGE_PENALTY, ridge
from fsl_core.system.storage import load_tensors, save_tensors

LABELS = [colour for colour in COLOURS for _ in range(5)]
PHOTOS = [photo(colour, i) for i, colour in enumerate(LABELS)]
NEW = [photo(colour, f"new{i}") for i, colour in enumerate(LABELS)]


@pytest.fixture(scope="module")
def fitted(timm_model):
    return FewShotClassifier(timm_model).fit(PHOTOS, LABELS)


def test_it_classifies_new_photos(fitted):
    assert fitted.classes_.tolist() == ["blue", "green", "red"]
    assert fitted.predict(NEW).tolist() == LABELS
    assert fitted.predict_proba(NEW).sum(1) == pytest.approx(1)
    assert fitted.predict_proba([]).shape == (0, 3)
    assert (fitted.review_.count, fitted.review_.accuracy) == (15, 1)
    assert fitted.review_.interval == pytest.approx((0.025 ** (1 / 15), 1))


def test_paths_images_and_arrays_agree(fitted, tmp_path):
    paths = [tmp_path / f"{i}.png" for i in range(3)]
    for path, image in zip(paths, NEW, strict=False):
        image.save(path)
    arrays, names = np.stack(NEW[:3]), list(map(str, paths))
    for form in (
        paths,
        np.array(names),
        pd.Series(names),
        pd.DataFrame(names),
        arrays,
        arrays / 255,
    ):
        assert np.array_equal(fitted.predict_proba(form), fitted.predict_proba(NEW[:3]))


def test_a_large_jpegs_draft_is_judged_as_its_full_pixels(fitted, tmp_path):
    path = tmp_path / "camera.jpg"
    exif = Image.Exif()
    exif[0x0112] = 6  # The camera was on its side.
    NEW[0].resize((2000, 1500), Image.Resampling.BICUBIC).save(path, exif=exif)
    size = fitted.encoder_.plan["size"]
    full, draft = (read_image(path, size, draft).astype(int) for draft in (False, True))
    assert 0 < np.abs(full - draft).mean() < 1
    exact = fitted.judge_features(fitted.encoder_.embed([full.astype(np.uint8)]))
    assert fitted.predict_proba([path]) == pytest.approx(exact.probabilities, abs=0.03)


@pytest.mark.parametrize("is_default", [True, False])
def test_only_the_default_model_predicts_in_bfloat16(fitted, is_default, monkeypatch):
    monkeypatch.setattr(encoder, "half_precision", lambda device: torch.bfloat16)
    if is_default:
        monkeypatch.setattr(encoder, "DEFAULT_MODEL", "test_resnet.weights")
    model = fitted.encoder_
    pixels = [read_image(image, model.plan["size"]) for image in NEW[:2]]
    fast, exact = model.embed_fast(pixels), model.embed(pixels)
    assert fast.equal(exact) != (is_default and model.device.type == "cpu")
    torch.testing.assert_close(fast, exact, atol=0.02, rtol=0)


def test_a_photo_does_not_depend_on_its_batch(fitted):
    alone = np.concatenate([fitted.predict_proba([image]) for image in NEW])
    assert fitted.predict_proba(NEW * 2)[15:] == pytest.approx(alone, abs=1e-4)


def test_it_works_with_scikit_learn(fitted):
    with pytest.raises(NotFittedError):
        clone(fitted).predict(NEW)
    mirror = FunctionTransformer(
        lambda images: [np.asarray(x)[:, ::-1] for x in images]
    )
    assert (
        cross_val_score(
            make_pipeline(mirror, clone(fitted)), PHOTOS, LABELS, cv=2
        ).min()
        == 1
    )
    assert pickle.loads(pickle.dumps(fitted)).score(NEW, LABELS) == 1


@pytest.mark.parametrize(
    ("photos", "labels", "cause"),
    [
        (PHOTOS[:5], LABELS[:5], "2 classes"),
        (PHOTOS, LABELS[1:], "one label for each"),
        ("a.png", ["a"], "list of photos"),
        (np.zeros((8, 8, 3)), [0, 1] * 4, "list of photos"),
        (["absent.png", PHOTOS[0]], [0, 1], "absent.png"),
    ],
)
def test_bad_input_is_named(timm_model, photos, labels, cause):
    with pytest.raises(FewShotError, match=cause):
        FewShotClassifier(timm_model).fit(photos, labels)


@pytest.mark.parametrize("kept", [[0, 5, 10], [0, 5, 6, 7, 8, 9, 10, 11]])
def test_classes_down_to_one_photo(timm_model, kept):
    classifier = FewShotClassifier(timm_model).fit(
        [PHOTOS[i] for i in kept], np.take(LABELS, kept)
    )
    assert classifier.score(NEW, LABELS) == 1
    assert "red (1 photo): not measured" in str(classifier.review_)


def test_copies_are_named_and_count_once(timm_model, tmp_path):
    PHOTOS[2].resize((96, 72)).save(tmp_path / "again.jpg", quality=95)
    photos, labels = (
        [*PHOTOS, *PHOTOS, tmp_path / "again.jpg"],
        [*LABELS, *LABELS, "red"],
    )
    found = FewShotClassifier(timm_model).fit(photos, labels).review_
    assert (found.count, found.independent) == (16, [5, 5, 5])
    assert found.duplicates == [[f"photo {i}", f"photo {i + 15}"] for i in range(15)]
    assert found.near_copies == [["photo 2", f"{tmp_path.name}/again.jpg"]]
    assert str(found).count("Duplicates") == 10 and "and 5 more" in str(found)


@pytest.mark.parametrize(
    "alter",
    [
        lambda image: image.crop((5, 2, 60, 58)),
        lambda image: image.rotate(-9, Image.Resampling.BICUBIC),
        lambda image: image.transpose(Image.Transpose.TRANSVERSE).point(
            lambda value: value * 0.8
        ),
    ],
)
def test_altered_copies_are_held_out_together(timm_model, alter):
    noise = np.random.default_rng(0).integers(256, size=(12, 6, 6, 3), dtype=np.uint8)
    originals = [Image.fromarray(each).resize((64, 64)) for each in noise]
    photos = [*originals, *map(alter, originals)]
    found = FewShotClassifier(timm_model).fit(photos, [0, 1, 2] * 8).review_
    assert sorted(found.near_copies) == sorted(
        [f"photo {i}", f"photo {i + 12}"] for i in range(12)
    )


def test_copies_that_only_their_names_reveal_are_held_out_together(timm_model):
    names = [f"shot{i // 5}{i % 5 // 2}_jpg.rf.{i:032x}.jpg" for i in range(15)]
    assert (
        FewShotClassifier(timm_model).fit(PHOTOS, LABELS, names).review_.independent
        == [3] * 3
    )


def test_a_fixed_cameras_photos_are_all_kept_and_measured(timm_model):
    generator, scene = (
        np.random.default_rng(0),
        np.asarray(photo("red", "scene", (96, 96))),
    )
    photos = (scene + generator.integers(3, size=(12, *scene.shape))).astype(np.uint8)
    for number, picture in enumerate(photos[6:]):
        picture[10 * number :, 40:][:2, :2] = 0
    found = (
        FewShotClassifier(timm_model).fit(photos, ["good"] * 6 + ["spot"] * 6).review_
    )
    assert found.sizes == found.independent == [6, 6]


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA, ""])
def test_a_missing_label_is_no_class(timm_model, missing):
    with pytest.raises(FewShotError, match="Photo 14 has no label"):
        FewShotClassifier(timm_model).fit(PHOTOS, [*LABELS[:-1], missing])


@pytest.mark.filterwarnings("error")
def test_one_photo_of_many_classes_draws_no_warning(timm_model):
    assert (
        len(FewShotClassifier(timm_model).fit(PHOTOS + NEW, range(30)).classes_) == 30
    )


def test_an_earlier_classifier_is_as_good_as_its_photos(fitted, timm_model):
    added = FewShotClassifier().fit(NEW, LABELS, earlier=[fitted])
    whole = FewShotClassifier(timm_model).fit(PHOTOS + NEW, LABELS * 2)
    assert added.predict_proba(NEW) == pytest.approx(whole.predict_proba(NEW), abs=1e-3)
    relabelled = (
        FewShotClassifier().fit(PHOTOS[:2], ["crimson"] * 2, earlier=[fitted]).review_
    )
    sizes = dict(zip(relabelled.classes, relabelled.sizes, strict=True))
    assert sizes == {"blue": 5, "crimson": 2, "green": 5, "red": 3}


def test_a_wrong_label_is_named(timm_model):
    found = (
        FewShotClassifier(timm_model)
        .fit(PHOTOS + NEW, ["blue", *LABELS[1:], *LABELS])
        .review_
    )
    assert found.suspects == [["photo 0", "red"]]
    assert "blue (11 photos): 10 of 11 right (91%), 1 taken for red" in str(found)


def test_strangers_and_close_calls_are_unsure(fitted, timm_model):
    stripes = Image.fromarray(np.indices((48, 48))[0] // 4 % 2 == 0)
    assert fitted.unsure([stripes]).all()
    assert fitted.unsure(NEW).mean() < 0.3
    twice = FewShotClassifier(timm_model).fit(
        PHOTOS + PHOTOS[:5], LABELS + ["crimson"] * 5
    )
    assert twice.unsure(PHOTOS).tolist() == [True] * 5 + [False] * 10


@pytest.mark.parametrize("name", METHODS)
def test_any_run_can_be_fitted_saved_and_loaded(name, timm_model, tmp_path):
    run(
        tiny_recipe(name, **{"model": timm_model} if name == "pretrained" else {}),
        tmp_path / "run",
    )
    classifier = FewShotClassifier(tmp_path / "run")
    if name in ("maml", "gnn", "cmtl"):
        with pytest.raises(FewShotError, match="tied to 5 ways"):
            classifier.fit(PHOTOS, LABELS)
    classifier.fit(PHOTOS[:9], [1, 1, 1, 2, 2, 3, 4, 7, 7]).save(tmp_path / "my.fsl")
    (tmp_path / "run").rename(tmp_path / "gone")
    loaded = FewShotClassifier.load(tmp_path / "my.fsl")
    assert np.array_equal(loaded.predict_proba(NEW), classifier.predict_proba(NEW))
    assert loaded.classes_.tolist() == [1, 2, 3, 4, 7]
    assert loaded.review_ == classifier.review_
    assert tmp_path.name not in json.dumps(load_tensors(tmp_path / "my.fsl", "")[1])


def test_an_omniglot_model_sees_dark_ink_as_it_was_trained():
    record = recorded("protonet-omniglot")
    paper = [np.full((28, 28), 255, np.uint8) for _ in range(2)]
    paper[1][10:14] = 0
    classifier = FewShotClassifier(record.folder).fit(paper, ["blank", "bar"])
    blank = record.load_method().embed(torch.zeros(1, 3, 28, 28))
    assert torch.allclose(classifier.features_[0], blank, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 99}, "Upgrade fsl_core"),
        ({"kind": None}, "not a fitted classifier"),
        (
            {"plan": {"timm": {"architecture": "local-dir:x", "input_size": 8}}},
            "no architecture",
        ),
    ],
)
def test_a_strange_file_is_refused(fitted, change, cause, tmp_path):
    fitted.save(tmp_path / "my.fsl")
    tensors, info = load_tensors(tmp_path / "my.fsl", "")
    save_tensors(tmp_path / "my.fsl", tensors, info | change)
    with pytest.raises(FewShotError, match=cause):
        FewShotClassifier.load(tmp_path / "my.fsl")


def test_ridge_is_scikit_learns_with_balanced_classes():
    support, queries, labels = (
        randn(7, 5),
        randn(4, 5, seed=1),
        torch.tensor([0, 0, 0, 0, 1, 1, 2]),
    )
    weights = (7 / 3 / labels.bincount()[labels].double()).numpy()
    centre = np.average(support, 0, weights)
    variance = np.average(np.square(support.numpy() - centre).sum(1), 0, weights)
    theirs = Ridge(RIDGE_PENALTY * variance).fit(support, np.eye(3)[labels], weights)
    ours = ridge(support[None], labels, 3)(queries[None])[0]
    assert ours.numpy() == pytest.approx(10 * (theirs.predict(queries) - 1 / 3))


@pytest.mark.parametrize(
    ("sizes", "spread"),
    [
        ([5] * 8, 0.35),
        ([5] * 8, 0.55),
        ([5] * 8, 0.9),
        ([5] * 2, 0.4),
        ([3] * 10, 0.6),
        ([2] * 30, 0.8),
        ([20] * 3, 0.3),
        ([2, 4, 8, 16], 0.5),
        ([1] * 10, 0.6),
        ([2] * 2, 1.0),
        ([2] * 10, 0.5),
        ([2] * 10, 1.2),
        ([10] * 10, 0.5),
        ([10, 10, *[1] * 8], 0.6),
        ([10, 10, *[2] * 8], 0.8),
        ([*range(1, 11)], 0.7),
    ],
)
def test_the_interval_holds_the_true_accuracy(sizes, spread):
    """Classes are Gaussian clouds, so the fitted classifier's true accuracy can be
    measured.
    """
    generator, held = torch.Generator().manual_seed(0), []
    labels, ways = torch.repeat_interleave(torch.tensor(sizes)), len(sizes)
    many, names = torch.arange(ways).repeat(2000 // ways), [""] * len(labels)
    for _ in range(150):
        centres = spread * torch.randn(ways, 24, generator=generator)
        few, fresh = (
            centres[y] + torch.randn(len(y), 24, generator=generator)
            for y in (labels, many)
        )
        truth = (ridge(few, labels, ways)(fresh).argmax(1) == many).float().mean()
        support = Support(few, labels, torch.arange(len(labels)), names)
        low, high = review(ridge, support, [""] * ways)[0].interval
        held.append(low <= truth <= high)
    assert np.mean(held) >= 0.9


@pytest.mark.parametrize("sizes", [[2] * 10, [10, 10, *[1] * 8]])
def test_the_estimate_is_near_the_truth_with_tiny_classes(sizes):
    generator, gaps = torch.Generator().manual_seed(0), []
    labels, many = (
        torch.repeat_interleave(torch.tensor(sizes)),
        torch.arange(10).repeat(100),
    )
    for _ in range(40):
        centres = 0.6 * torch.randn(10, 24, generator=generator)
        few, fresh = (
            centres[y] + torch.randn(len(y), 24, generator=generator)
            for y in (labels, many)
        )
        truth = (ridge(few, labels, 10)(fresh).argmax(1) == many).float().mean()
        support = Support(few, labels, torch.arange(len(labels)), [""] * len(labels))
        gaps.append(review(ridge, support, [""] * 10)[0].accuracy - float(truth))
    assert -0.15 < np.mean(gaps) < 0.05


def test_the_temperature_recovers_true_probabilities():
    logits = 2 * randn(4000, 4)
    labels = torch.multinomial(
        logits.softmax(1), 1, generator=torch.Generator().manual_seed(0)
    )
    assert holdout.best_temperature(50 * logits, labels[:, 0]) == pytest.approx(
        50, rel=0.1
    )


def test_a_transformer_gives_class_and_patch_tokens_and_survives_saving():
    import timm

    method = Pretrained(
        timm.create_model("test_vit", num_classes=0), head="ridge"
    ).eval()
    images = randn(2, 3, 160, 160).sigmoid().float()
    last = method.backbone.forward_features((images - method.mean) / method.std)
    expected = torch.nn.functional.normalize(
        torch.stack([last[:, 0], last[:, 1:].mean(1)], 1), dim=2
    )
    torch.testing.assert_close(
        method.embed(images).view(2, 8, -1)[:, -2:], expected / 8**0.5
    )
    again = Pretrained.from_blueprint(method.blueprint).eval()
    again.load_state_dict(method.state_dict())
    assert torch.equal(again.embed(images), method.embed(images))
