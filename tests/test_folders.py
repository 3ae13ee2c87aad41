"""Image files, folder layouts, csv files and the cache."""

import os
import shutil
import unicodedata

import numpy as np
import pytest
import torch
from helpers import class_folders, pixels, save_image
from PIL import Image

from fsl_core import FewShotError, load
from fsl_core.data import cache, read_image, reader
from fsl_core.system.storage import cache_dir

SPLITS = ("train", "val", "test")


def test_odd_image_files_read_as_a_viewer_shows_them(tmp_path):
    rgb = pixels("picture")
    grey = np.repeat(rgb[..., :1], 3, axis=2)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(rgb)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(rgb[..., 0].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(rgb[..., 0]).save(tmp_path / "grey.png")
    Image.fromarray(rgb).convert("CMYK").save(tmp_path / "print.tif")
    Image.new("RGBA", (8, 8), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    expected = {
        "turned.png": rgb,
        "deep.png": grey,
        "grey.png": grey,
        "print.tif": rgb,
        "clear.png": 255,
    }
    for name, picture in expected.items():
        assert (read_image(tmp_path / name, 8) == picture).all(), name


def test_a_broken_image_is_named_and_spoils_no_cache(tmp_path):
    class_folders(tmp_path, 3)
    (tmp_path / "class001" / "broken.jpg").write_bytes(b"not a picture")
    with pytest.raises(FewShotError, match=r"broken\.jpg"):
        load(tmp_path, "unseen", 8)
    (tmp_path / "class001" / "broken.jpg").unlink()
    assert len(load(tmp_path, "unseen", 8)) == 6
    assert len(list(cache_dir().rglob("*.pixels"))) == 1


def test_a_plain_folder_is_split_by_cubs_rule(tmp_path):
    class_folders(tmp_path, "abcdefgh")
    names = [
        "".join(load(tmp_path, split, 8).class_names) for split in (*SPLITS, "unseen")
    ]
    assert names == ["aceg", "bf", "dh", "abcdefgh"]


def test_each_row_holds_an_image_of_its_class(tmp_path):
    data = load(class_folders(tmp_path, 4, 70), "unseen", 8)
    for image, label in zip(data.images.numpy(), data.labels, strict=True):
        assert any(
            (image == pixels(f"class{label:03}/{n}.png")).all() for n in range(70)
        )


def test_clutter_wrappers_and_names_change_nothing(tmp_path):
    clean = load(class_folders(tmp_path / "clean", ["café", "猫"]), "unseen", 8)
    messy = shutil.copytree(tmp_path / "clean", tmp_path / "messy" / "unzipped")
    (messy / "猫" / "0.png").rename(messy / "猫" / "my photo.PNG")
    (messy / "café").rename(messy / unicodedata.normalize("NFD", "café"))
    for junk in (".DS_Store", "猫/._1.png", "猫/Thumbs.db"):
        (messy / junk).write_bytes(b"junk")
    for junk in (
        "../__MACOSX/a/x.png",
        ".ipynb_checkpoints/x.png",
        "猫/.ipynb_checkpoints/x.png",
    ):
        save_image(messy / junk)
    data = load(tmp_path / "messy", "unseen", 8)
    assert (data.class_names, data.hash) == (clean.class_names, clean.hash)
    assert torch.equal(data.images, clean.images)


def test_a_copied_file_counts_once(tmp_path):
    class_folders(tmp_path, 2, 3)
    shutil.copy(tmp_path / "class000" / "0.png", tmp_path / "class000" / "0 copy.png")
    assert load(tmp_path, "unseen", 8).class_sizes.tolist() == [3, 3]


def test_a_folders_own_splits_are_used_and_must_not_overlap(tmp_path):
    for split, names in {"Train": "ab", "validation": "cd", "test": "ef"}.items():
        class_folders(tmp_path / split, names)
    assert ["".join(load(tmp_path, s, 8).class_names) for s in (*SPLITS, "unseen")] == [
        "ab",
        "cd",
        "ef",
        "ef",
    ]
    class_folders(tmp_path / "test", "a")
    with pytest.raises(FewShotError, match="'a' is in both test and train"):
        load(tmp_path, "train", 8)


def test_a_class_may_be_called_train(tmp_path):
    assert load(class_folders(tmp_path, ["bus", "train"]), "unseen", 8).class_names == (
        "bus",
        "train",
    )


def test_a_folder_never_takes_a_benchmarks_name(tmp_path):
    assert load(class_folders(tmp_path / "cub", 2), "unseen", 8).name == "cub-folder"


def test_missing_and_empty_folders_say_what_would_work(tmp_path):
    with pytest.raises(FewShotError, match=r"no folder 'omniglott'.*omniglot, "):
        load("omniglott", "test")
    with pytest.raises(FewShotError, match="<class>/<image>"):
        load(tmp_path, "test")
    with pytest.raises(FewShotError, match=r"3 classes.*need 20"):
        load(class_folders(tmp_path, 3), "train")


def with_table(root, text, encoding="utf-8"):
    for name in "abc":
        save_image(root / "images" / f"{name}.png")
    (root / "test.csv").write_bytes(text.encode(encoding))
    return load(root, "test", 8)


@pytest.mark.parametrize(
    "text",
    [
        "filename,label\na.png,007\nb.png,007\nc.png,NA\n",
        "\ufeffLabel;FileName\r\n007;a.png\r\n007;b.png\r\n;\r\nNA;c.png",
        "My photos\n\nfilename\tnote\tlabel\nimages\\a.png\t\t007\nb\tx\t007 "
        "\n./c.png\t\tNA\n",
        'filename, label\r"a.png", "007"\rb.png, 007\rb.png, 007\rc.png, NA\r',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    data = with_table(tmp_path, text)
    assert (data.class_names, data.class_sizes.tolist()) == (("007", "NA"), [2, 1])
    assert (data.images[2].numpy() == pixels("images/c.png")).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("filename\na.png\n", "no column of labels"),
        ("filename,label\nz.png,x\n", "line 2.*'z.png' was not found"),
        ("filename,label\na.png,\n", "line 2: 'label' is empty"),
        ("filename,label\na.png,x\na.png,y\n", "line 3.*both 'x' and 'y'"),
        ("filename,label\na.png,red, ripe\n", "line 2: more cells"),
        ("filename,label\na.png,é\n", "not UTF-8"),
    ],
)
def test_a_bad_table_names_the_cause(tmp_path, text, message):
    with pytest.raises(FewShotError, match=message):
        with_table(tmp_path, text, "cp1252")


def test_images_are_decoded_once(tmp_path, monkeypatch):
    first = load(class_folders(tmp_path, 2), "unseen", 8)
    monkeypatch.setattr(
        reader, "read_image", lambda *args: pytest.fail("decoded again")
    )
    assert torch.equal(load(tmp_path, "unseen", 8).images, first.images)


def overwrite_keeping_size_and_date(root):
    path = root / "class000" / "0.png"
    before = path.stat()
    save_image(path, "another")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        overwrite_keeping_size_and_date,
        lambda root: save_image(root / "class000" / "new.png"),
        lambda root: (root / "class000" / "0.png").unlink(),
        lambda root: (root / "class000" / "0.png").rename(
            root / "class001" / "moved.png"
        ),
    ],
)
def test_the_cache_notices_a_change(tmp_path, change):
    before = load(class_folders(tmp_path / "a", 2), "unseen", 8)
    change(tmp_path / "a")
    after = load(tmp_path / "a", "unseen", 8)
    fresh = load(shutil.copytree(tmp_path / "a", tmp_path / "b"), "unseen", 8)
    assert before.hash != after.hash == fresh.hash
    assert torch.equal(after.images, fresh.images)


def test_a_cut_off_cache_is_rebuilt(tmp_path):
    expected = load(class_folders(tmp_path, 2), "unseen", 8).images.clone()
    os.truncate(next(cache_dir().rglob("*.pixels")), 200)
    assert torch.equal(load(tmp_path, "unseen", 8).images, expected)


def test_editing_the_tensor_leaves_the_cache_alone(tmp_path):
    load(class_folders(tmp_path, 2), "unseen", 8).images.zero_()
    assert load(tmp_path, "unseen", 8).images.any()


def test_a_huge_set_is_mapped_and_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "WRITABLE_BYTES", 0)
    data = load(class_folders(tmp_path, 2), "unseen", 8)
    with next(cache_dir().rglob("*.pixels")).open("r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(bytes([255 - int(data.images[-1, -1, -1, -1])]))
        before = int(data.images[-1, -1, -1, -1])
    assert data.images[-1, -1, -1, -1] == 255 - before
