"""Fetch the public data sets.

Each fetcher fills a scratch folder and returns its class folders.
"""

import hashlib
import shutil
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from pickle import UnpicklingError
from typing import Any
from urllib.request import Request, urlopen

from filelock import FileLock
from PIL import Image
from tqdm import tqdm

from ..errors import FewShotError
from .pickles import load_arrays

Fetcher = Callable[[Path], Path]

CUB_URL = "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz"
CUB_MD5 = "97eceeb196236b17998738112f37df78"
CROPDISEASE_URL = (
    "https://data.mendeley.com/public-files/datasets/tywbtsjrjv/files/"
    "d5652a28-c1d8-4b76-97f3-72fb80f94efc/file_downloaded"
)
CROPDISEASE_SHA256 = "ac3432453984d02a86197987e775a5429d0d59e7cc7c35bcf5a8f50349b90ff0"
# learn2learn's copies, at 84 pixels and already split by class.
ZENODO = "https://zenodo.org/records/7978538/files"
MINIIMAGENET_MD5 = {
    "train": "ee4e80dc7b716f3ceec891d199b5277a",
    "validation": "c1145a80890b88d54a67d6e0022d53a5",
    "test": "389b6c59d348b2e1ae9610f00a5e6724",
}


def install(fetch: Fetcher, target: Path, by_hand: str) -> None:
    """Create `target` whole or not at all.

    Other processes wait, and then find it there.
    """
    parts = target.with_name(f".{target.name}.download")
    scratch = parts / "unpacked"
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(f".{target.name}.lock")):
        if target.is_dir():
            return
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        try:
            fetch(scratch).rename(target)
        except (OSError, RuntimeError, HTTPException, UnpicklingError) as error:
            shutil.rmtree(scratch)
            raise FewShotError(
                f"The download of {target.name} failed ({error}). Finished parts are "
                f"kept in {parts}. Try again, or fill {target} by hand: {by_hand}"
            ) from None
        shutil.rmtree(parts)


def download(
    url: str, scratch: Path, name: str, md5: str = "", sha256: str = ""
) -> Path:
    """Return `url` as a file beside `scratch`, where it outlives a failed attempt."""
    path = scratch.parent / name
    partial = scratch / name
    if path.exists():
        return path
    checksum = hashlib.new("md5" if md5 else "sha256")
    request = Request(url, headers={"User-Agent": "fsl_core"})
    with (
        urlopen(request, timeout=60) as response,
        partial.open("wb") as file,
        tqdm(desc=name, total=response.length, unit="B", unit_scale=True) as bar,
    ):
        while block := response.read(2**20):
            checksum.update(block)
            bar.update(file.write(block))
        if response.length:
            raise OSError(f"{url} ended {response.length:,} bytes early")
    if (expected := md5 or sha256) and checksum.hexdigest() != expected:
        raise OSError(
            f"{url} has {checksum.name} {checksum.hexdigest()}, expected {expected}"
        )
    return partial.rename(path)


def _take_arrays(part: Path) -> Any:
    try:
        return load_arrays(part)
    except UnpicklingError:
        part.unlink()  # Without a checksum, this is how a bad part shows.
        raise


# torchvision is imported where it is used, since it takes seconds to load.


def omniglot(scratch: Path) -> Path:
    from torchvision.datasets import Omniglot

    for background in (True, False):
        Omniglot(scratch, background=background, download=True)
    return scratch / Omniglot.folder


def cifar100(scratch: Path) -> Path:
    from torchvision.datasets import CIFAR100

    # The loader unpickles, but only the archive that it has just fetched and checked.
    for train in (True, False):
        part = CIFAR100(scratch, train=train, download=True)
        for number, (pixels, label) in enumerate(
            zip(part.data, part.targets, strict=True)
        ):
            folder = scratch / "classes" / part.classes[label]
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(
                folder / f"{'train' if train else 'test'}{number}.png"
            )
    return scratch / "classes"


def eurosat(scratch: Path) -> Path:
    from torchvision.datasets import EuroSAT

    return Path(EuroSAT(scratch, download=True).samples[0][0]).parents[1]


def caltech256(scratch: Path) -> Path:
    from torchvision.datasets import Caltech256

    return Path(Caltech256(str(scratch), download=True).root) / "256_ObjectCategories"


def cub(scratch: Path) -> Path:
    from torchvision.datasets.utils import extract_archive

    extract_archive(download(CUB_URL, scratch, "cub.tgz", md5=CUB_MD5), scratch)
    return scratch / "CUB_200_2011" / "images"


def cropdisease(scratch: Path) -> Path:
    from torchvision.datasets.utils import extract_archive

    archive = download(
        CROPDISEASE_URL, scratch, "leaves.zip", sha256=CROPDISEASE_SHA256
    )
    extract_archive(archive, scratch)
    return scratch / "Plant_leave_diseases_dataset_without_augmentation"


def miniimagenet(scratch: Path) -> Path:
    names = {
        f"mini-imagenet-cache-{split}.pkl": md5
        for split, md5 in MINIIMAGENET_MD5.items()
    }
    parts = [
        download(f"{ZENODO}/{name}", scratch, name, md5=md5)
        for name, md5 in names.items()
    ]
    for part in parts:
        content = _take_arrays(part)
        for wnid, rows in tqdm(
            content["class_dict"].items(), desc="Unpacking", leave=False
        ):
            (scratch / "classes" / wnid).mkdir(parents=True)
            for row in rows:
                picture = Image.fromarray(content["image_data"][row])
                picture.save(
                    scratch / "classes" / wnid / f"{row}.png", compress_level=1
                )
    return scratch / "classes"


def tieredimagenet(scratch: Path) -> Path:
    # No checksums are published. The class counts are checked when the set is loaded.
    for split in ("train", "val", "test"):
        names = [
            f"tiered-imagenet-{split}_{kind}.pkl" for kind in ("labels", "images_png")
        ]
        labels, files = (
            _take_arrays(download(f"{ZENODO}/{n}", scratch, n)) for n in names
        )
        rows = tqdm(labels["label_specific"], desc="Unpacking", leave=False)
        for row, label in enumerate(rows):
            folder = scratch / "splits" / split / f"{split}{int(label):03}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{row}.png").write_bytes(bytes(files[row]))
    return scratch / "splits"
