"""What the five papers claim, and which of the book's experiments test each claim."""

from dataclasses import dataclass

from ..experiments.models import FAN_RIVALS

CIFAR = "cifar-fs"
SHORT = "cifar-fs-short"
MINI = "miniimagenet"
CUB = "cub"
SAMPLES = "miniimagenet-to-samples"
REDUCED = "miniimagenet-reduced"
FULL = "miniimagenet-paper"


@dataclass(frozen=True)
class Comparison:
    """The model `ahead` against every model in `behind`, in one setting's experiments.

    A model is "<name>", or "<name>:<variant>" for a part of it. With nothing behind,
    its accuracy itself is measured.
    """

    setting: str
    ahead: str
    behind: tuple[str, ...]


@dataclass(frozen=True)
class Claim:
    """One statement, with the comparisons that test it, the nearest to its paper first.

    `size` is the gain in points, or the accuracy, that the paper names at 1 and 5
    shots, and `size_on` the data sets for which it names it. Gains are averaged over
    the tested data sets, or over those that `targets` names. A claim of being no worse
    allows a loss of `tie` points. Our `own` questions never count against a paper.
    """

    label: str
    text: str
    comparisons: list[Comparison]
    size: tuple[float, float] | None = None
    size_on: tuple[str, ...] = (MINI,)
    targets: tuple[str, ...] = ()
    measure: str = "accuracy"
    tie: float = 0.0
    own: bool = False

    @property
    def absolute(self) -> bool:
        """Whether it names an accuracy, and not a gain."""
        return not self.comparisons[0].behind


def against(ahead: str, behind: str, *settings: str) -> list[Comparison]:
    """Return one comparison in each setting. Spaces part the models `behind`."""
    return [Comparison(setting, ahead, tuple(behind.split())) for setting in settings]


def alone(model: str, *settings: str) -> list[Comparison]:
    """Return the measurements of a model's own accuracy."""
    return against(model, "", *settings)


RIVALS = " ".join(["protonet", *FAN_RIVALS])
_FAN_AND_PROTONET = [
    *against("fan", "protonet-ra", FULL),
    *against("fan", "protonet", MINI, CUB, CIFAR),
]
FAN = [
    Claim(
        "fan-accuracy",
        "Over 2 points more accurate than a Conv4 ProtoNet",
        _FAN_AND_PROTONET,
        size=(2, 2),
        size_on=(MINI, CUB, CIFAR),
    ),
    Claim(
        "fan-tightness",
        "Tighter classes than ProtoNet (Ra, % lower)",
        _FAN_AND_PROTONET,
        measure="ra",
    ),
    Claim(
        "fan-first",
        "First among its rivals on CIFAR-100, CUB and Caltech-256",
        against("fan", RIVALS, CUB, CIFAR),
    ),
    Claim(
        "fan-second",
        "Second among its rivals on miniImageNet",
        against("fan", RIVALS, MINI),
        measure="second",
    ),
    Claim(
        "fan-bias-path",
        "Does the bias path improve on the feature path alone?",
        against("fan", "fan-control", FULL, MINI, CUB, CIFAR),
        own=True,
    ),
]

WPNET = [
    Claim(
        "wpnet-gain",
        "Ahead of ProtoNet, on miniImageNet by about 5 / 1.22 points",
        against("wpnet", "wpnet-control", FULL, REDUCED)
        + against("wpnet", "protonet", MINI, CIFAR),
        size=(5, 1.22),
    ),
    Claim(
        "wpnet-gain-cub",
        "Ahead of ProtoNet on CUB by 7.67 / 6.85 points",
        against("wpnet", "wpnet-control", "cub-paper")
        + against("wpnet", "protonet", CUB),
        size=(7.67, 6.85),
        size_on=(CUB,),
    ),
    Claim(
        "wpnet-accuracy",
        "First among its rivals on miniImageNet, with 68.33 / 81.75%",
        alone("wpnet", FULL, REDUCED, MINI),
        size=(68.33, 81.75),
    ),
    Claim(
        "wpnet-accuracy-cub",
        "First among its rivals on CUB, with 73.76 / 87.35%",
        alone("wpnet", "cub-paper", CUB),
        size=(73.76, 87.35),
        size_on=(CUB,),
    ),
    Claim(
        "wpnet-cost",
        "At most 1.3% more operations than ProtoNet (in %; a minus is extra work)",
        against("wpnet", "protonet", MINI, CIFAR),
        measure="work",
        tie=1.3,
    ),
]

_ONE_LAYER = " ".join(f"mmbogec-layers-{n}" for n in "1234")
MMBOGEC = [
    Claim(
        "mmbogec-turns",
        "Sharing filters among turns (p4) beats a plain network of the same width",
        against("mmbogec-p4", "mmbogec-control", FULL)
        + against("mmbogec-p4-8", "mmbogec-plain-8", MINI, CIFAR),
    ),
    Claim(
        "mmbogec-mirrors",
        "Adding mirrors (p4m) beats p4 of the same width",
        against("mmbogec", "mmbogec-p4", FULL)
        + against("mmbogec", "mmbogec-p4-8", MINI, CIFAR),
    ),
    Claim(
        "mmbogec-euclidean",
        "The Euclidean distance is the best of four",
        against(
            "mmbogec-unscaled",
            "mmbogec-manhattan mmbogec-cosine mmbogec-chebyshev",
            SHORT,
        ),
    ),
    Claim(
        "mmbogec-manhattan",
        "The Manhattan distance is second",
        against("mmbogec-manhattan", "mmbogec-cosine mmbogec-chebyshev", FULL, SHORT),
    ),
    Claim(
        "mmbogec-chebyshev",
        "The Chebyshev distance is last",
        against("mmbogec-cosine", "mmbogec-chebyshev", FULL, SHORT),
    ),
    Claim(
        "mmbogec-layers",
        "Four equivariant layers beat one, two or three",
        against(
            "mmbogec", f"{_ONE_LAYER} mmbogec-layers-12 mmbogec-layers-123", FULL, SHORT
        ),
    ),
    Claim(
        "mmbogec-first",
        "First among four-layer methods on miniImageNet",
        against("mmbogec", RIVALS, MINI),
    ),
    Claim(
        "mmbogec-first-omniglot",
        "First among four-layer methods on 5-way Omniglot",
        against("mmbogec", "protonet", "omniglot-paper", "omniglot"),
    ),
    Claim(
        "mmbogec-protonet",
        "Does p4m beat the usual Conv4 ProtoNet?",
        against("mmbogec", "protonet", MINI, CIFAR),
        own=True,
    ),
    Claim(
        "mmbogec-equal-work",
        "Does p4m beat a plain network that does as much work?",
        against("mmbogec", "mmbogec-control", CIFAR),
        own=True,
    ),
]

MCP = [
    Claim(
        "mcp-accuracy",
        "Ahead of ATL-Net on miniImageNet, with 56.54 / 73.87% (derived)",
        alone("mcp", FULL, REDUCED, MINI),
        size=(56.54, 73.87),
    ),
    Claim(
        "mcp-accuracy-tiered",
        "Ahead of ADM on tieredImageNet, with 59.52 / 77.96% (derived)",
        alone("mcp", "tieredimagenet-paper"),
        size=(59.52, 77.96),
        size_on=("tieredimagenet",),
    ),
    Claim(
        "mcp-two-students",
        "Both students beat either alone",
        against("mcp", "mcp-position mcp-channel", FULL, SHORT),
    ),
    Claim(
        "mcp-overfitting",
        "Mutual learning curbs overfitting (fall in the gap between training and "
        "validation classes)",
        against("mcp", "mcp-no-kl", FULL, SHORT),
        measure="gap",
    ),
    Claim(
        "mcp-attention",
        "Do the students improve on the same network without them?",
        against("mcp", "mcp-control", FULL, REDUCED, MINI, CIFAR),
        own=True,
    ),
]

_OTHER_LOSSES = "cmtl-softmax-softmax cmtl-softmax-compression cmtl-compression-softmax"
_PAIRS = "cmtl-gamma-crop cmtl-gamma-colour cmtl-crop-colour"
_NATURAL = ("eurosat", "cropdisease")
CMTL = [
    Claim(
        "cmtl-accuracy",
        "Ahead of GNN+ATA and STARTUP on EuroSAT, with 68.87 / 87.75% (derived)",
        alone("cmtl", FULL, SAMPLES),
        size=(68.87, 87.75),
        targets=("eurosat",),
    ),
    Claim(
        "cmtl-accuracy-others",
        "Ahead of GNN+ATA on the other three targets, with a mean of 43.87 / 56.16% "
        "(derived)",
        alone("cmtl", FULL),
        size=(43.87, 56.16),
        targets=("cropdisease", "isic", "chestx"),
    ),
    Claim(
        "cmtl-compression",
        "Self-compression in both stages beats softmax in either",
        against("cmtl-compression-compression", _OTHER_LOSSES, FULL, SAMPLES),
    ),
    Claim(
        "cmtl-fusion-transfer",
        "Fusion adds 4.2 / 4.3 points to the transfer branch",
        against("cmtl", "cmtl:transfer", FULL, SAMPLES),
        size=(4.2, 4.3),
    ),
    Claim(
        "cmtl-fusion-metric",
        "Fusion adds 1.8 / 2.1 points to the tuned GNN",
        against("cmtl", "cmtl:metric", FULL, SAMPLES),
        size=(1.8, 2.1),
    ),
    Claim(
        "cmtl-branches-natural",
        "The tuned GNN beats the transfer branch on EuroSAT and CropDisease",
        against("cmtl:metric", "cmtl:transfer", FULL, SAMPLES),
        targets=_NATURAL,
    ),
    Claim(
        "cmtl-branches-medical",
        "The transfer branch beats the tuned GNN on ISIC and ChestX",
        against("cmtl:transfer", "cmtl:metric", FULL, SAMPLES),
        targets=("isic", "chestx"),
    ),
    Claim(
        "cmtl-gnn",
        "CMTL (GNN) beats CMTL (PRO), except on ChestX",
        against("cmtl", "cmtl-pro", FULL, SAMPLES),
        targets=(*_NATURAL, "isic"),
    ),
    Claim(
        "cmtl-auxiliary",
        "The auxiliary task helps the fused model",
        against("cmtl", "cmtl:untuned", FULL, SAMPLES),
    ),
    Claim(
        "cmtl-transforms",
        "No pair of transforms does better than all three",
        against("cmtl", _PAIRS, SAMPLES),
        targets=("eurosat",),
        tie=1.0,
    ),
    Claim(
        "cmtl-protonet",
        "Does CMTL beat a ProtoNet on the same network?",
        against("cmtl", "protonet", SAMPLES),
        own=True,
    ),
    Claim(
        "cmtl-plain-transfer",
        "Does CMTL beat plain transfer learning?",
        against("cmtl", "baseline", SAMPLES),
        own=True,
    ),
]

# Each paper's main claim comes first.
CLAIMS = {"WPNet": WPNET, "FAN": FAN, "MCP": MCP, "MMBOGEC": MMBOGEC, "CMTL": CMTL}
