"""Fetch the public data sets. Each fetcher fills a scratch folder and returns its class folders."""

import hashlib
import json
import tempfile
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

from PIL import Image
from tqdm import tqdm

from ..errors import FewShotError
from .splits import MINIIMAGENET_TEST, MINIIMAGENET_TRAIN, MINIIMAGENET_VAL

Fetcher = Callable[[Path], Path]

CUB_URL = "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz"
CUB_MD5 = "97eceeb196236b17998738112f37df78"
CROPDISEASE_URL = (
    "https://data.mendeley.com/public-files/datasets/tywbtsjrjv/files/"
    "d5652a28-c1d8-4b76-97f3-72fb80f94efc/file_downloaded"
)
CROPDISEASE_SHA256 = "ac3432453984d02a86197987e775a5429d0d59e7cc7c35bcf5a8f50349b90ff0"
HUB = "https://huggingface.co"


def install(fetch: Fetcher, target: Path, by_hand: str) -> None:
    """Create `target` whole or not at all, so that a bad or partial download is never kept."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=target.parent) as scratch:
        try:
            fetch(Path(scratch)).rename(target)
        except (OSError, RuntimeError, HTTPException, json.JSONDecodeError) as error:
            raise FewShotError(
                f"The download of {target.name} failed ({error}), and nothing was kept. "
                f"Try again, or fill {target} by hand: {by_hand}"
            ) from None


def download(url: str, path: Path, algorithm: str, expected: str) -> Path:
    """Save `url` as `path`, and fail unless its checksum is the expected one."""
    checksum = hashlib.new(algorithm)
    request = Request(url, headers={"User-Agent": "fsl_core"})
    with (
        urlopen(request, timeout=60) as response,
        path.open("wb") as file,
        tqdm(desc=path.name, total=response.length, unit="B", unit_scale=True) as bar,
    ):
        while block := response.read(2**20):
            checksum.update(block)
            bar.update(file.write(block))
    if checksum.hexdigest() != expected:
        raise OSError(f"{url} has {algorithm} {checksum.hexdigest()}, expected {expected}")
    return path


# torchvision and pyarrow are imported where they are used: together they take seconds to load.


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
        for number, (pixels, label) in enumerate(zip(part.data, part.targets, strict=True)):
            folder = scratch / "classes" / part.classes[label]
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / f"{'train' if train else 'test'}{number}.png")
    return scratch / "classes"


def eurosat(scratch: Path) -> Path:
    from torchvision.datasets import EuroSAT

    return Path(EuroSAT(scratch, download=True).samples[0][0]).parents[1]


def caltech256(scratch: Path) -> Path:
    from torchvision.datasets import Caltech256

    return Path(Caltech256(str(scratch), download=True).root) / "256_ObjectCategories"


def cub(scratch: Path) -> Path:
    from torchvision.datasets.utils import extract_archive

    extract_archive(download(CUB_URL, scratch / "cub.tgz", "md5", CUB_MD5))
    return scratch / "CUB_200_2011" / "images"


def cropdisease(scratch: Path) -> Path:
    from torchvision.datasets.utils import extract_archive

    extract_archive(download(CROPDISEASE_URL, scratch / "leaves.zip", "sha256", CROPDISEASE_SHA256))
    return scratch / "Plant_leave_diseases_dataset_without_augmentation"


def miniimagenet(scratch: Path) -> Path:
    from pyarrow.parquet import ParquetFile

    wnids = sorted(MINIIMAGENET_TRAIN | MINIIMAGENET_VAL | MINIIMAGENET_TEST)
    with urlopen(f"{HUB}/api/datasets/timm/mini-imagenet/tree/main/data", timeout=60) as response:
        listing = json.load(response)
    # This copy is split by image: its train and validation parts together hold 600 a class.
    shards = [item for item in listing if item["path"].startswith(("data/train", "data/valid"))]
    for number, item in enumerate(shards):
        url = f"{HUB}/datasets/timm/mini-imagenet/resolve/main/{item['path']}"
        shard = download(url, scratch / "shard.parquet", "sha256", item["lfs"]["oid"])
        with ParquetFile(shard) as table:
            rows = (row for batch in table.iter_batches(256) for row in batch.to_pylist())
            for position, row in enumerate(rows):
                folder = scratch / "classes" / wnids[row["label"]]
                folder.mkdir(parents=True, exist_ok=True)
                (folder / f"{number}_{position}.jpg").write_bytes(row["image"]["bytes"])
    return scratch / "classes"
