"""The standard class splits.

Each rule maps a class's position and name to its split.
"""

import re
from collections.abc import Callable

SplitRule = Callable[[int, str], str]
SPLITS = ("train", "val", "test")
_SPLIT_WORDS = {
    "train": "train|training|base",
    "val": "val|valid|validation|validate|dev",
    "test": "test|testing|novel|eval|evaluation",
}
# What may stand beside such a word, as in "meta-train", "seg_test" or "TrainingSet2".
_FILLER = r"(meta|seg|data|set|split|images?|imgs?|photos|labels|list|classes|[\W_\d])*"


def split_named(name: str) -> str:
    """Return the split that a folder, file or cell is named after, or "" if there is
    none.
    """
    for split, words in _SPLIT_WORDS.items():
        if re.fullmatch(f"{_FILLER}({words}){_FILLER}", name.lower()):
            return split
    return ""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


MINIIMAGENET_TRAIN = _names("""
    n01532829 n01558993 n01704323 n01749939 n01770081 n01843383 n01910747 n02074367
    n02089867 n02091831 n02101006 n02105505 n02108089 n02108551 n02108915 n02111277
    n02113712 n02120079 n02165456 n02457408 n02606052 n02687172 n02747177 n02795169
    n02823428 n02966193 n03017168 n03047690 n03062245 n03207743 n03220513 n03337140
    n03347037 n03400231 n03476684 n03527444 n03676483 n03838899 n03854065 n03888605
    n03908618 n03924679 n03998194 n04067472 n04243546 n04251144 n04258138 n04275548
    n04296562 n04389033 n04435653 n04443257 n04509417 n04515003 n04596742 n04604644
    n04612504 n06794110 n07584110 n07697537 n07747607 n09246464 n13054560 n13133613
""")
MINIIMAGENET_VAL = _names("""
    n01855672 n02091244 n02114548 n02138441 n02174001 n02950826 n02971356 n02981792
    n03075370 n03417042 n03535780 n03584254 n03770439 n03773504 n03980874 n09256479
""")
MINIIMAGENET_TEST = _names("""
    n01930112 n01981276 n02099601 n02110063 n02110341 n02116738 n02129165 n02219486
    n02443484 n02871525 n03127925 n03146219 n03272010 n03544143 n03775546 n04146614
    n04149813 n04418357 n04522168 n07613480
""")
CIFAR_FS_VAL = _names("""
    beaver beetle butterfly camel cattle crab crocodile flatfish lamp maple_tree
    motorcycle otter sea shark television tractor
""")
CIFAR_FS_TEST = _names("""
    baby bed bicycle chimpanzee fox leopard man pickup_truck plain poppy rocket rose
    snail sweet_pepper table telephone wardrobe whale woman worm
""")
OMNIGLOT_VAL = _names("""
    Armenian Bengali Early_Aramaic Hebrew Mkhedruli_(Georgian)
""")
OMNIGLOT_TEST = _names("""
    Gurmukhi/character42 Gurmukhi/character43 Gurmukhi/character44 Gurmukhi/character45
    Kannada Keble Malayalam Manipuri Mongolian Old_Church_Slavonic_(Cyrillic) Oriya
    Sylheti Syriac_(Serto) Tengwar Tibetan ULOG
""")


def by_name(val: frozenset[str], test: frozenset[str]) -> SplitRule:
    """Split by lists of classes, or of the groups in front of their slash; the rest is
    train.
    """

    def rule(position: int, name: str) -> str:
        keys = {name, name.partition("/")[0]}
        return "val" if keys & val else "test" if keys & test else "train"

    return rule


def alternating(position: int, name: str) -> str:
    """CUB's rule (Chen et al. 2019): of every four sorted classes, train, val, train,
    test.
    """
    return ("train", "val", "train", "test")[position % 4]


def only_test(position: int, name: str) -> str:
    """A cross-domain target is never trained or tuned on."""
    return "test"
