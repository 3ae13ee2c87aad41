"""Folders and tables as data sets really come give their true classes, or a refusal."""

import json
import os
import pickle
import shutil
from pathlib import Path

import pytest
from helpers import class_folders, save_image

from fsl_core import FewShotError, load
from fsl_core.classifier import labelled_photos
from fsl_core.data.files import image_files
from fsl_core.data.labels import Columns
from fsl_core.data.layouts import read_layout

CLASSES = ("cup", "hat", "key")
PHOTOS = [(c, f"{n}{i}") for n, c in enumerate(CLASSES, 1) for i in range(3)]


def build(root, *patterns, **tables):
    """Save nine photos under each pattern.

    A table is (its file, its header, its row).
    """
    for pattern in patterns:
        for c, stem in PHOTOS:
            path = root / pattern.format(c=c, stem=stem, part=1 + int(stem) % 2)
            save_image(path, path)
    for file, header, row in tables.values():
        lines = [header]
        for number, (c, stem) in enumerate(PHOTOS):
            flags = {name: int(name == c) for name in CLASSES}
            values = {"n": number, "id": CLASSES.index(c), "odd": number % 2}
            lines.append(row.format(c=c, stem=stem, **flags, **values))
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).write_text("\n".join(lines))
    return root


def fitted(source, **options):
    with labelled_photos(source, **options) as (paths, labels):
        assert not [
            path
            for path in paths
            if "test" in Path(path).parent.as_posix()[-15:].lower()
        ]
        return sorted(
            (label, Path(p).stem) for p, label in zip(paths, labels, strict=True)
        )


ONE_HOT = "filename, cup, hat, key", "{stem}.png, {cup}, {hat}, {key}"
KAGGLE = "id,breed", "{stem},{c}"
LAYOUTS = {
    "splits": (["train/{c}/{stem}.png", "test/{c}/t{stem}.png"], {}),
    "other names": (["Training/{c}/{stem}.png", "Testing/{c}/t{stem}.png"], {}),
    "doubled": (
        ["seg_train/seg_train/{c}/{stem}.png", "seg_test/seg_test/{c}/{stem}.png"],
        {},
    ),
    "flat test": (["train/{c}/{stem}.png", "test/{stem}.png"], {}),
    "flat val": (["train/{c}/images/{stem}.png", "val/images/{stem}.png"], {}),
    "inside classes": (["{c}/train/{stem}.png", "{c}/test/t{stem}.png"], {}),
    "views inside classes": (["{c}/view{part}/{stem}.png"], {}),
    "wrapper": (
        ["set/{c}/{stem}.png", "preview.png"],
        {"a": ("docs/notes.txt", "", "")},
    ),
    "parts": (["images_00{part}/images/{stem}.png"], {"a": ("meta.csv", *KAGGLE)}),
    "competition": (
        ["train/{stem}.png", "test/{stem}.png"],
        {
            "a": ("train.csv", *KAGGLE),
            "b": ("test.csv", "id", "{stem}"),
            "c": ("sample_submission.csv", "id,breed", "{stem},cup"),
        },
    ),
    "labels beside splits": (
        ["train/{stem}.png", "test/t{stem}.png"],
        {"a": ("labels.csv", *KAGGLE)},
    ),
    "a table in each split": (
        ["train/{stem}.png", "test/{stem}.png"],
        {"a": ("train/_classes.csv", *ONE_HOT), "b": ("test/_classes.csv", *ONE_HOT)},
    ),
    "a table that agrees": (
        ["{c}/{stem}.png"],
        {"a": ("about.csv", "id,kind", "{stem},{id}")},
    ),
    "a table of other things": (
        ["{c}/{stem}.png"],
        {"a": ("classes.csv", "id,name", "{id},{c}")},
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_gives_its_training_photos(name, tmp_path):
    patterns, tables = LAYOUTS[name]
    assert fitted(build(tmp_path / "a set of photos", *patterns, **tables)) == PHOTOS


@pytest.mark.parametrize(
    ("patterns", "tables", "cause"),
    [
        (["train/{stem}.png", "test/{stem}.png"], {}, "named like a split"),
        (
            ["val/{c}/{stem}.png", "test/{c}/{stem}.png"],
            {},
            "no labelled training photos",
        ),
        (
            ["color/{c}/{stem}.png", "masks/{c}/{stem}.png"],
            {},
            "either could be.*color",
        ),
        (
            ["{c}/{stem}.png"],
            {"a": ("l.csv", "id,label", "{stem},{odd}")},
            "otherwise than",
        ),
        (
            ["data/{c}/{stem}.png"],
            {"a": ("splits/x/train.txt", "", "{stem} 0")},
            "pass .*data",
        ),
        (
            ["part{part}/{stem}.png"],
            {"a": ("m.csv", "id,dx,sex", "{stem},{c},{odd}")},
            "'dx' or",
        ),
    ],
)
def test_a_doubtful_layout_is_refused_by_every_command(
    patterns, tables, cause, tmp_path
):
    with pytest.raises(FewShotError, match=cause):
        fitted(build(tmp_path, *patterns, **tables))
    with pytest.raises(FewShotError):
        load(tmp_path, "train", 8)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("ImageId,Class", "{stem},{c}"),
        (",image_id,width,species", "{n},{stem}.png,64,{c}"),
        ("class_id;file_name;class_name;ratio", "{id};photos/{stem}.png;{c};0,{n}5"),
        ("image,cup,hat,key", "{stem},{cup}.0,{hat}.0,{key}.0"),
        ("picture,subset,kind", "{stem},train,{c}"),
    ],
)
def test_columns_are_found_by_what_they_hold(header, row, tmp_path):
    build(tmp_path, "photos/{stem}.png", table=("labels.csv", header, row))
    assert fitted(tmp_path / "labels.csv") == PHOTOS


def test_the_user_can_name_the_columns(tmp_path):
    table = "labels.csv", "left,right,dx,sex", "{stem},r{stem},{c},{odd}"
    build(tmp_path, "{stem}.png", "r{stem}.png", table=table)
    with pytest.raises(FewShotError, match="--photo-column"):
        fitted(tmp_path / "labels.csv")
    assert fitted(tmp_path / "labels.csv", columns=Columns("left", "DX")) == PHOTOS


@pytest.mark.parametrize("form", ["json", "txt", "csv"])
def test_a_data_sets_own_split_is_followed(form, tmp_path):
    class_folders(tmp_path / "images", "abcdef")
    own = {"train": "ef", "val": "ab", "test": "cd"}
    (tmp_path / "split").mkdir()
    for split, names in own.items():
        text = {
            "json": json.dumps({"class_roots": [f"./images/{c}" for c in names]}),
            "txt": "\n".join(names),
            "csv": "\n".join(f"{c}/{i}.png,{c}" for c in names for i in range(2)),
        }
        (tmp_path / "split" / f"{split}.{form}").write_text(text[form])
    assert {
        split: "".join(load(tmp_path, split, 8).class_names) for split in own
    } == own
    assert "4 photos of 2 classes in val" in str(read_layout(tmp_path))


def test_ravis_names_are_explained(tmp_path):
    save_image(tmp_path / "images/n01532829/n01532829_7.JPEG")
    (tmp_path / "test.csv").write_text(
        "filename,label\nn0153282900000005.jpg,n01532829"
    )
    with pytest.raises(FewShotError, match="only in a prepared copy"):
        load(tmp_path, "test", 8)


def test_a_photo_is_found_whatever_its_extension(tmp_path):
    for name in ("IMG_1", "b.jpe", "c.dat"):
        shutil.copy(save_image(tmp_path / "a.png"), tmp_path / name)
    for name in ("a.NEF", "alone.NEF", "notes.txt"):
        (tmp_path / name).write_text("something else")
    found = [Path(file).name for file in image_files(tmp_path)]
    assert found == ["IMG_1", "a.png", "alone.NEF", "b.jpe", "c.dat"]


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_links_repeat_no_photo(tmp_path):
    class_folders(tmp_path, "ab")
    for link, target in {"a/up": "..", "b/up": "..", "loop": "."}.items():
        (tmp_path / link).symlink_to(target)
    assert len(image_files(tmp_path)) == 4
    assert load(tmp_path, "unseen", 8).class_sizes.tolist() == [2, 2]


def test_a_folder_that_cannot_be_read_is_named(tmp_path, monkeypatch):
    locked, scandir = class_folders(tmp_path, "ab") / "b", os.scandir

    def guarded(path):
        if path == locked:
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    with (
        monkeypatch.context() as patch,
        pytest.raises(FewShotError, match=r"no permission.*b\."),
    ):
        patch.setattr(os, "scandir", guarded)
        image_files(tmp_path)


@pytest.mark.parametrize("name", ["cache.pkl", "novel.json", "set.tar.gz"])
def test_what_is_no_zip_is_not_called_one(name, tmp_path):
    (tmp_path / name).write_bytes(pickle.dumps({}))
    for attempt in (fitted, lambda path: load(path, "test")):
        with pytest.raises(FewShotError, match="not a kind of file that fsl reads"):
            attempt(tmp_path / name)
