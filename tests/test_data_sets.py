"""Every registered data set, on a miniature copy in its real layout, and every
download.
"""

import functools
import hashlib
import http.server
import io
import pickle
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import combinations
from urllib.parse import urlparse

import numpy as np
import pytest
import torch
import torchvision.datasets as vision
from helpers import class_folders, pixels, save_image
from PIL import Image

from fsl_core import EpisodeSampler, FewShotError, load
from fsl_core.data import DATA_SETS, downloads, originals, splits
from fsl_core.data.benchmarks import BENCHMARKS
from fsl_core.data.builtin import BUILT_IN
from fsl_core.data.pickles import load_arrays
from fsl_core.data.sources import megabytes_to_fetch

WNIDS = sorted(
    splits.MINIIMAGENET_TRAIN | splits.MINIIMAGENET_VAL | splits.MINIIMAGENET_TEST
)
CIFAR = sorted(
    {*splits.CIFAR_FS_VAL, *splits.CIFAR_FS_TEST, *(f"thing{i}" for i in range(64))}
)
# The real numbers of characters in the validation and test alphabets.
ALPHABETS = {
    **{
        "Armenian": 41,
        "Bengali": 46,
        "Early_Aramaic": 22,
        "Hebrew": 22,
        "Mkhedruli_(Georgian)": 41,
    },
    **{
        "Gurmukhi": 45,
        "Kannada": 41,
        "Keble": 26,
        "Malayalam": 47,
        "Manipuri": 40,
        "Mongolian": 30,
    },
    **{
        "Old_Church_Slavonic_(Cyrillic)": 45,
        "Oriya": 46,
        "Sylheti": 28,
        "Syriac_(Serto)": 23,
    },
    **{"Tengwar": 25, "Tibetan": 42, "ULOG": 26, "Others": 987},
}


def omniglot(root):
    for number, (alphabet, count) in enumerate(ALPHABETS.items()):
        folder = (
            root / ("images_background", "images_evaluation")[number % 2] / alphabet
        )
        for character in range(1, count + 1):
            for drawer in range(2):
                path = folder / f"character{character:02}" / f"{drawer}.png"
                save_image(path, path.relative_to(root))


def tiered(root):
    for split, count in zip(splits.SPLITS, (351, 97, 160), strict=True):
        class_folders(root / split, [f"{split}{i}" for i in range(count)])


def isic(root):
    lines = ["image,MEL,NV,BCC,AKIEC,BKL,DF,VASC"]
    for number in range(14):
        save_image(root / "ISIC2018_Task3_Training_Input" / f"ISIC_{number}.jpg")
        lines.append(
            ",".join(
                [f"ISIC_{number}", *(str(float(i == number % 7)) for i in range(7))]
            )
        )
    (root / "ISIC2018_Task3_Training_GroundTruth.csv").write_text("\n".join(lines))


def chestx(root):
    findings = [*originals.CHESTX_FINDINGS * 2, "No Finding", "Mass|Nodule", "Hernia"]
    lines = ["Image Index,Finding Labels,OriginalImage[Width,Height]"]
    for number, finding in enumerate(findings):
        save_image(root / "images" / f"{number}.png")
        lines.append(f"{number}.png,{finding},8,8")
    (root / "Data_Entry_2017_v2020.csv").write_text("\n".join(lines))


MINIATURES = {
    "omniglot": omniglot,
    "miniimagenet": lambda root: class_folders(root, WNIDS),
    "tieredimagenet": tiered,
    "cifar-fs": lambda root: class_folders(root, CIFAR),
    "cub": lambda root: class_folders(root, 200),
    "caltech256": lambda root: class_folders(
        root, [*(f"{i:03}.x" for i in range(256)), "257.clutter"]
    ),
    "eurosat": lambda root: class_folders(root, 10),
    "cropdisease": lambda root: class_folders(
        root, [*map(str, range(38)), "Background_without_leaves"]
    ),
    "isic": isic,
    "chestx": chestx,
}


@pytest.mark.parametrize("name", DATA_SETS)
def test_episodes_share_no_image_and_splits_share_no_class(name, data_dir):
    if name in BUILT_IN:
        sets = [load(name, split) for split in BUILT_IN[name].splits]
    else:
        benchmark, turns = BENCHMARKS[name], 4 if name == "omniglot" else 1
        MINIATURES[name](data_dir / benchmark.folder)
        counts = {
            s: n
            for s, n in zip(splits.SPLITS, benchmark.class_counts, strict=True)
            if n
        }
        sets = [load(name, split, 8) for split in counts]
        assert [d.class_sizes.tolist() for d in sets] == [
            [2] * n * turns for n in counts.values()
        ]
        assert {(data.name, data.complete) for data in sets} == {
            (f"{name}-subset", False)
        }
    drawn = []
    for data in sets:
        rows, _ = EpisodeSampler(data, 5, 1, int(data.class_sizes.min()) - 1).draw(
            0, 30
        )
        assert all(
            len(data.images[episode].unique(dim=0)) == len(episode) for episode in rows
        )
        names = {data.class_names[label] for label in data.labels[rows].unique()}
        drawn.append(names | set(data.digests.tolist()))
    assert not any(first & second for first, second in combinations(drawn, 2))


def test_the_standard_splits_hold_the_published_classes(data_dir):
    for name in ("omniglot", "miniimagenet", "cifar-fs"):
        MINIATURES[name](data_dir / BENCHMARKS[name].folder)
    characters = load("omniglot", "test", 8)
    assert "Gurmukhi/character42/270" in characters.class_names
    assert "Gurmukhi/character41/0" in load("omniglot", "train", 8).class_names
    assert torch.equal(characters.images[2 * 423], characters.images[0].rot90())
    assert load("miniimagenet", "test", 8).class_names[::19] == (
        "n01930112",
        "n07613480",
    )
    assert load("cifar-fs", "val", 8).class_names[::15] == ("beaver", "tractor")


def test_the_layouts_of_one_benchmark_give_the_same_images(data_dir):
    root = class_folders(data_dir / "miniimagenet", WNIDS)
    expected = load("miniimagenet", "test", 8).hash
    (root / "images").mkdir()
    for number, split in enumerate(splits.SPLITS):
        lines = ["filename,label"]
        for file in [f for wnid in WNIDS[number::3] for f in (root / wnid).iterdir()]:
            file.rename(root / "images" / f"{file.parent.name}{file.name}")
            lines.append(f"{file.parent.name}{file.name},{file.parent.name}")
        (root / f"{split}.csv").write_text("\n".join(lines))
    assert load("miniimagenet", "test", 8).hash == expected


def test_a_sample_is_refused_under_the_full_sets_name(data_dir):
    class_folders(data_dir / "cub", 50)
    with pytest.raises(FewShotError, match=r"but cub has .*100.*pass its path"):
        load("cub", "test")


@pytest.mark.parametrize("name", ["digits", "eurosat"])
def test_a_target_cannot_be_trained_on(name):
    with pytest.raises(FewShotError, match="no train classes, only test"):
        load(name, "train")


@pytest.mark.parametrize(
    "name", [name for name, b in BENCHMARKS.items() if b.fetch is None]
)
def test_a_set_without_a_download_gives_instructions(name):
    with pytest.raises(FewShotError, match=rf"Fill .*{name}: .*https://"):
        load(name, "test")


def test_glyphs_keeps_one_of_each_look_alike():
    names = load("glyphs", "train").class_names
    assert "latin capital letter a" in names
    assert not {"greek capital letter alpha", "cyrillic capital letter a"} & set(names)


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serve a folder on loopback, and point every download at it."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(Quiet, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(downloads, "ZENODO", address)
        monkeypatch.setattr(downloads, "CUB_URL", f"{address}/cub.tar.gz")
        monkeypatch.setattr(downloads, "CROPDISEASE_URL", f"{address}/leaves.zip")
        real = vision.utils.download_url

        def download_url(url, root, filename=None, md5=None):
            assert md5, "torchvision must check what it downloads"
            name = urlparse(url).path.rpartition("/")[2]
            real(
                f"{address}/{name}",
                root,
                filename,
                (folder / f"{name}.md5").read_text(),
            )

        monkeypatch.setattr(vision.utils, "download_url", download_url)
        yield folder
        server.shutdown()


def checksum(path, algorithm="md5"):
    return hashlib.new(algorithm, path.read_bytes()).hexdigest()


def pack(mirror, name, kind, source):
    archive = mirror / shutil.make_archive(
        mirror / name, kind, source.parent, source.name
    )
    archive.with_name(f"{archive.name}.md5").write_text(checksum(archive))
    return archive


def publish(name, mirror, work, monkeypatch):
    """Put a miniature of the real download on the mirror, and return a file of it."""
    if name == "omniglot":
        omniglot(work)
        zips = {
            part.name: pack(mirror, part.name, "zip", part) for part in work.iterdir()
        }
        monkeypatch.setattr(
            vision.Omniglot, "zips_md5", {n: checksum(z) for n, z in zips.items()}
        )
        return zips["images_evaluation"]
    if name == "cifar-fs":
        folder = work / "cifar-100-python"
        folder.mkdir(parents=True)
        for part in ("train", "test"):
            data = np.stack(
                [pixels((part, i), 32).transpose(2, 0, 1).ravel() for i in range(100)]
            )
            (folder / part).write_bytes(
                pickle.dumps({"data": data, "fine_labels": [*range(100)]})
            )
            monkeypatch.setattr(
                vision.CIFAR100, f"{part}_list", [[part, checksum(folder / part)]]
            )
        (folder / "meta").write_bytes(pickle.dumps({"fine_label_names": CIFAR}))
        monkeypatch.setitem(vision.CIFAR100.meta, "md5", checksum(folder / "meta"))
        return pack(mirror, folder.name, "gztar", folder)
    if name == "miniimagenet":
        return publish_mini(mirror, monkeypatch)
    if name == "tieredimagenet":
        return publish_tiered(mirror)
    archive_name, kind, inside = {
        "cub": ("cub", "gztar", "CUB_200_2011/images"),
        "caltech256": ("256_ObjectCategories", "tar", "256_ObjectCategories"),
        "eurosat": ("EuroSAT", "zip", "2750"),
        "cropdisease": (
            "leaves",
            "zip",
            "Plant_leave_diseases_dataset_without_augmentation",
        ),
    }[name]
    MINIATURES[name](work / inside)
    archive = pack(mirror, archive_name, kind, work / inside.split("/")[0])
    monkeypatch.setattr(downloads, "CUB_MD5", checksum(archive))
    monkeypatch.setattr(downloads, "CROPDISEASE_SHA256", checksum(archive, "sha256"))
    return archive


def publish_mini(mirror, monkeypatch):
    parts = splits.MINIIMAGENET_TRAIN, splits.MINIIMAGENET_VAL, splits.MINIIMAGENET_TEST
    for split, wnids in zip(downloads.MINIIMAGENET_MD5, parts, strict=True):
        rows = {wnid: [2 * i, 2 * i + 1] for i, wnid in enumerate(sorted(wnids))}
        images = np.stack([pixels((wnid, i)) for wnid in rows for i in range(2)])
        part = mirror / f"mini-imagenet-cache-{split}.pkl"
        part.write_bytes(
            pickle.dumps({"image_data": images, "class_dict": rows}, protocol=2)
        )
        monkeypatch.setitem(downloads.MINIIMAGENET_MD5, split, checksum(part))
    return part


def publish_tiered(mirror):
    for split, count in zip(splits.SPLITS, (351, 97, 160), strict=True):
        files = []
        for row in range(2 * count):
            Image.fromarray(pixels((split, row))).save(buffer := io.BytesIO(), "PNG")
            files.append(np.frombuffer(buffer.getvalue(), np.uint8)[:, None])
        labels = {"label_specific": np.arange(2 * count) // 2}
        for kind, content in {"labels": labels, "images_png": files}.items():
            part = mirror / f"tiered-imagenet-{split}_{kind}.pkl"
            part.write_bytes(pickle.dumps(content, protocol=2))
    return part


@pytest.mark.parametrize("name", [name for name, b in BENCHMARKS.items() if b.fetch])
def test_a_download_is_kept_only_when_whole(
    name, mirror, tmp_path, data_dir, monkeypatch
):
    served = publish(name, mirror, tmp_path / "work", monkeypatch)
    content = served.read_bytes()
    for spoil in (lambda: served.write_bytes(content[:-40]), served.unlink):
        spoil()
        with pytest.raises(FewShotError, match=r"failed.*by hand"):
            load(name, "test", 8)
        assert not list(data_dir.glob("[!.]*"))
    served.write_bytes(content)
    data = load(name, "test", 8)
    assert len(data) == 2 * BENCHMARKS[name].class_counts[2] * (
        4 if name == "omniglot" else 1
    )
    assert not list(data_dir.glob("*.download"))
    served.unlink()
    assert load(name, "test", 8).hash == data.hash


def test_a_finished_part_is_not_fetched_again(mirror, monkeypatch):
    last = publish_mini(mirror, monkeypatch)
    last.rename(mirror / "away")
    with pytest.raises(FewShotError, match="Finished parts are kept"):
        load("miniimagenet", "test", 8)
    for part in mirror.glob("*.pkl"):
        part.unlink()
    (mirror / "away").rename(last)
    first_class = load("miniimagenet", "train", 8).images[:2].numpy()
    assert any(np.array_equal(image, pixels((WNIDS[0], 0))) for image in first_class)


def test_processes_that_start_together_download_once(data_dir):
    calls = []

    def fetch(scratch):
        calls.append(scratch)
        time.sleep(0.2)
        return class_folders(scratch / "classes", 2)

    with ThreadPoolExecutor(3) as pool:
        list(
            pool.map(lambda _: downloads.install(fetch, data_dir / "set", ""), range(3))
        )
    assert len(calls) == 1 and len(list((data_dir / "set").iterdir())) == 2


def test_a_pickle_of_anything_but_arrays_is_refused(tmp_path):
    (tmp_path / "part.pkl").write_bytes(pickle.dumps({"image_data": Fraction(1, 2)}))
    with pytest.raises(pickle.UnpicklingError, match="Fraction, which is not an array"):
        load_arrays(tmp_path / "part.pkl")


def test_a_kept_benchmark_needs_neither_its_files_nor_the_cache(
    data_dir, tmp_path, monkeypatch
):
    monkeypatch.setenv("FSL_KEEP_DIR", str(tmp_path / "drive"))
    isic(data_dir / "isic")
    first = load("isic", "test", 8)
    shutil.rmtree(data_dir / "isic")
    monkeypatch.setenv("FSL_CACHE_DIR", str(tmp_path / "new-cache"))
    again = load("isic", "test", 8)
    assert (again.name, again.hash, again.class_names) == (
        first.name,
        first.hash,
        first.class_names,
    )
    assert torch.equal(again.images, first.images)
    assert megabytes_to_fetch("isic", ["test"], 8) == 0
    next((tmp_path / "drive").glob("*.pixels")).write_bytes(b"half of an upload")
    with pytest.raises(FewShotError, match="no direct download"):
        load("isic", "test", 8)
