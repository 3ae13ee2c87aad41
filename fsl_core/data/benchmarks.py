"""The public benchmarks: where each lives, how it is laid out and how its classes are
split.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import downloads, layouts, originals, splits
from .files import Classes


@dataclass(frozen=True)
class Benchmark:
    """One public data set.

    `class_counts` is (train, val, test); no `rule` means its own split.
    """

    folder: str
    class_counts: tuple[int, int, int]
    image_count: int
    rule: splits.SplitRule | None
    by_hand: str
    fetch: downloads.Fetcher | None = None
    read: Callable[[Path], Classes] = layouts.any_classes
    left_out: str = ""
    download_megabytes: int = 0


_IMAGENET_LAYOUTS = (
    "{train,val,test}/<wnid>/<image>, "
    "or {train,val,test}.csv (filename,label) beside images/."
)

# `image_count` is the least that a whole copy holds; a copy with fewer is named
# "<name>-subset".
BENCHMARKS = {
    "omniglot": Benchmark(
        "omniglot",
        (1028, 172, 423),
        32_460,
        splits.by_name(splits.OMNIGLOT_VAL, splits.OMNIGLOT_TEST),
        "unzip python/images_background.zip and python/images_evaluation.zip from "
        "https://github.com/brendenlake/omniglot.",
        downloads.omniglot,
        originals.omniglot_characters,
        download_megabytes=16,
    ),
    "miniimagenet": Benchmark(
        "miniimagenet",
        (64, 16, 20),
        60_000,
        splits.by_name(splits.MINIIMAGENET_VAL, splits.MINIIMAGENET_TEST),
        f"<wnid>/<image>, {_IMAGENET_LAYOUTS}",
        downloads.miniimagenet,
        download_megabytes=1800,
    ),
    "tieredimagenet": Benchmark(
        "tieredimagenet",
        (351, 97, 160),
        779_000,
        None,
        f"get ILSVRC-2012 from https://image-net.org and lay its 608 classes out as "
        f"{_IMAGENET_LAYOUTS}",
        downloads.tieredimagenet,
        download_megabytes=12_000,
    ),
    "cifar-fs": Benchmark(
        "cifar100",
        (64, 16, 20),
        60_000,
        splits.by_name(splits.CIFAR_FS_VAL, splits.CIFAR_FS_TEST),
        "CIFAR-100's 60,000 images as <fine class name>/<image>.",
        downloads.cifar100,
        download_megabytes=170,
    ),
    "cub": Benchmark(
        "cub",
        (100, 50, 50),
        11_788,
        splits.alternating,
        f"the 200 class folders in CUB_200_2011/images/ of {downloads.CUB_URL}.",
        downloads.cub,
        download_megabytes=1200,
    ),
    "caltech256": Benchmark(
        "caltech256",
        (128, 64, 64),
        29_780,
        splits.alternating,
        "the class folders in 256_ObjectCategories.tar from "
        "https://data.caltech.edu/records/20087.",
        downloads.caltech256,
        download_megabytes=1200,
        left_out="257.clutter",
    ),
    "eurosat": Benchmark(
        "eurosat",
        (0, 0, 10),
        27_000,
        splits.only_test,
        "the 10 class folders of the RGB set from https://github.com/phelber/eurosat.",
        downloads.eurosat,
        download_megabytes=90,
    ),
    "cropdisease": Benchmark(
        "cropdisease",
        (0, 0, 38),
        43_000,
        splits.only_test,
        "PlantVillage's 38 class folders, such as those in dataset/train/ of Kaggle's "
        "saroz014/plant-disease.",
        downloads.cropdisease,
        download_megabytes=870,
        left_out="Background_without_leaves",
    ),
    "isic": Benchmark(
        "isic",
        (0, 0, 7),
        10_015,
        splits.only_test,
        "unzip the 2018 task 3 training input and training ground truth from "
        "https://challenge.isic-archive.com, which gives "
        "ISIC2018_Task3_Training_Input/ and ISIC2018_Task3_Training_GroundTruth.csv.",
        read=originals.isic_lesions,
    ),
    "chestx": Benchmark(
        "chestx",
        (0, 0, 7),
        25_000,
        splits.only_test,
        "from https://nihcc.app.box.com/v/ChestXray-NIHCC, unpack every "
        "images_*.tar.gz to images/ and put Data_Entry_2017_v2020.csv (or "
        "Data_Entry_2017.csv) beside it.",
        read=originals.chestx_findings,
    ),
}
