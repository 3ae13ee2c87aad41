"""What the five papers claim, and which of the book's experiments test each claim."""

from dataclasses import dataclass, replace
from itertools import combinations

from ..experiments.models import BASELINES, FAN_RIVALS
from ..methods.blend import IDEAS


@dataclass(frozen=True)
class Claim:
    """That the model `ahead` beats every model in `behind`, in the experiments of one
    `setting`.

    A model is "<name>" or "<name>:<variant>". `size` is the gain in points that the
    paper names at 1 and 5 shots; with nothing behind, it is an accuracy. Gains are
    averaged over the tested data sets, or over those among them that `targets` names.
    """

    paper: str
    text: str
    ahead: str
    behind: tuple[str, ...]
    setting: str = "v0.1/cifar-fs"
    size: tuple[float, float] = (0, 0)
    targets: tuple[str, ...] = ()
    measure: str = "accuracy"

    def on(self, *settings: str) -> list["Claim"]:
        """Return this claim once for each setting."""
        return [replace(self, setting=setting) for setting in settings]


CIFAR = "v0.1/cifar-fs"
SHORT = "v0.1/cifar-fs-short"
MINI = "v0.1/miniimagenet"
CUB = "v0.1/cub-sample"
FULL = "miniimagenet-paper"
SAMPLES = "v0.1/miniimagenet-to-samples"
PROTONET = ("protonet",)
RIVALS = ("protonet", *FAN_RIVALS)
OURS = "Blend"
BLENDS = {
    "blend-" + ("-".join(ideas) or "control"): ideas
    for count in range(len(IDEAS) + 1)
    for ideas in combinations(IDEAS, count)
}
# Of the mixtures of two ideas or more, the one with the best mean accuracy in the
# "-val" records.
BEST_BLEND = "blend-weighted-mutual"
NATURAL = ("eurosat", "cropdisease")
MEDICAL = ("isic", "chestx")


def _fan() -> list[Claim]:
    margin = Claim(
        "FAN", "Over 2 points ahead of ProtoNet", "fan", PROTONET, size=(2, 2)
    )
    tighter = Claim(
        "FAN", "Lower Ra than ProtoNet (% lower)", "fan", PROTONET, measure="ra"
    )
    idea = Claim("FAN", "The bias path helps (our control)", "fan", ("fan-control",))
    its_protonet = ("protonet-ra",)
    first = Claim("FAN", "First among its rivals", "fan", RIVALS)
    return [
        *margin.on(CIFAR, MINI, CUB),
        *replace(margin, behind=its_protonet).on(FULL, "caltech256-paper"),
        *tighter.on(CIFAR, MINI, CUB),
        *replace(tighter, behind=its_protonet).on(FULL, "caltech256-paper"),
        *idea.on(CIFAR, MINI, CUB, FULL),
        *first.on(CIFAR, CUB),
        replace(first, behind=(*its_protonet, *FAN_RIVALS), setting="caltech256-paper"),
        Claim("FAN", "Second among its rivals", "fan", RIVALS, MINI, measure="second"),
    ]


def _wpnet() -> list[Claim]:
    ahead = Claim("WPNet", "Ahead of ProtoNet", "wpnet", PROTONET)
    on_mini = replace(ahead, text="Ahead by about 5 / 1.22 points", size=(5, 1.22))
    on_cub = replace(ahead, text="Ahead by 7.67 / 6.85 points", size=(7.67, 6.85))
    return [
        ahead,
        *on_mini.on(MINI),
        *on_cub.on(CUB),
        replace(on_mini, behind=("wpnet-control",), setting=FULL),
        replace(on_cub, behind=("wpnet-control",), setting="cub-paper"),
        *Claim("WPNet", "First among its rivals", "wpnet", RIVALS).on(MINI, CUB),
        *Claim("WPNet", "Reaches 68.33 / 81.75%", "wpnet", (), size=(68.33, 81.75)).on(
            MINI, FULL
        ),
        Claim(
            "WPNet", "Reaches 73.76 / 87.35%", "wpnet", (), "cub-paper", (73.76, 87.35)
        ),
        replace(
            ahead, text="At most 1.3% more operations (points to spare)", measure="work"
        ),
    ]


def _mmbogec() -> list[Claim]:
    def claim(text: str, ahead: str, *behind: str, setting: str = SHORT) -> Claim:
        return Claim("MMBOGEC", text, ahead, behind, setting)

    singles = [f"mmbogec-layers-{n}" for n in "1234"]
    distances = [f"mmbogec-{d}" for d in ("manhattan", "cosine", "chebyshev")]
    weights = claim(
        "More weights than ProtoNet, at width 32 (% more)", "mmbogec-p4m-32", *PROTONET
    )
    return [
        claim("p4m beats p4 of the same width", "mmbogec", "mmbogec-p4-16"),
        claim(
            "p4 beats a plain network of the same width",
            "mmbogec-p4-16",
            "mmbogec-plain-16",
        ),
        *claim("p4m beats p4 at equal work", "mmbogec", "mmbogec-p4").on(CIFAR, MINI),
        claim(
            "p4 beats plain at equal work",
            "mmbogec-p4",
            "mmbogec-control",
            setting=CIFAR,
        ),
        claim("p4 beats plain at equal work", "mmbogec-p4", "protonet", setting=MINI),
        claim(
            "p4m beats plain at equal work", "mmbogec", "mmbogec-control", setting=CIFAR
        ),
        claim(
            "p4m beats p4 and plain",
            "mmbogec",
            "mmbogec-p4",
            "mmbogec-control",
            setting=FULL,
        ),
        claim("Euclidean is the best distance", "mmbogec-unscaled", *distances),
        claim("Manhattan beats cosine and Chebyshev", *distances),
        claim("Cosine beats Chebyshev", *distances[1:]),
        claim("Four equivariant layers beat any one", "mmbogec", *singles),
        claim(
            "Four beat two or three",
            "mmbogec",
            "mmbogec-layers-12",
            "mmbogec-layers-123",
        ),
        claim("First among four-layer methods", "mmbogec", *RIVALS, setting=MINI),
        claim(
            "First among four-layer methods",
            "mmbogec",
            *RIVALS,
            setting="v0.1/omniglot-short",
        ),
        replace(weights, measure="weights"),
    ]


def _mcp() -> list[Claim]:
    gap = "Mutual learning narrows the gap between training and validation accuracy"
    atl = Claim(
        "MCP",
        "Ahead of ATL-Net: 56.54 / 73.87% (derived)",
        "mcp",
        (),
        size=(56.54, 73.87),
    )
    return [
        *Claim("MCP", "The students help (our control)", "mcp", ("mcp-control",)).on(
            CIFAR, MINI
        ),
        *Claim(
            "MCP", "Both students beat either", "mcp", ("mcp-position", "mcp-channel")
        ).on(SHORT, FULL),
        Claim("MCP", gap, "mcp", ("mcp-no-kl",), SHORT, measure="gap"),
        *atl.on(MINI, FULL),
        Claim(
            "MCP",
            "Ahead of ADM: 59.52 / 77.96% (derived)",
            "mcp",
            (),
            "tieredimagenet-paper",
            (59.52, 77.96),
        ),
    ]


def _cmtl() -> list[Claim]:
    def claim(text: str, ahead: str, *behind: str, on: tuple[str, ...] = ()) -> Claim:
        return Claim("CMTL", text, ahead, behind, SAMPLES, targets=on)

    other_losses = ("softmax-softmax", "softmax-compression", "compression-softmax")
    pairs = [f"cmtl:{pair}" for pair in ("gamma+crop", "gamma+colour", "crop+colour")]
    derived = {
        "eurosat": (68.87, 87.75),
        "isic": (34.47, 49.71),
        "cropdisease": (74.92, 93.37),
        "chestx": (22.22, 25.40),
    }
    rivals = "Ahead of GNN+ATA and STARTUP"
    reaches = [
        Claim(
            "CMTL",
            f"{rivals}: {a:.2f} / {b:.2f}% (derived)",
            "cmtl",
            (),
            FULL,
            (a, b),
            (target,),
        )
        for target, (a, b) in derived.items()
    ]
    return [
        claim("Ahead of ProtoNet (our control)", "cmtl", "protonet"),
        claim("Ahead of the softmax baseline (our control)", "cmtl", "baseline"),
        claim(
            "Self-compression in both stages is best",
            "cmtl-compression-compression",
            *(f"cmtl-{losses}" for losses in other_losses),
        ),
        replace(
            claim("Fusion adds 4.2 / 4.3 to BL-SSL", "cmtl", "cmtl:transfer"),
            size=(4.2, 4.3),
        ),
        replace(
            claim("Fusion adds 1.8 / 2.1 to the GNN", "cmtl", "cmtl:metric"),
            size=(1.8, 2.1),
        ),
        claim("The tuned GNN beats BL-SSL", "cmtl:metric", "cmtl:transfer", on=NATURAL),
        claim("BL-SSL beats the tuned GNN", "cmtl:transfer", "cmtl:metric", on=MEDICAL),
        claim("GNN beats PRO", "cmtl", "cmtl-pro", on=(*NATURAL, "isic")),
        claim("PRO beats GNN", "cmtl-pro", "cmtl", on=("chestx",)),
        claim("The auxiliary task helps", "cmtl", "cmtl:untuned"),
        claim("Three transforms beat any two", "cmtl", *pairs, on=("eurosat",)),
        # Of the four samples, only EuroSAT's can stand for its whole set.
        replace(reaches[0], setting=SAMPLES),
        *reaches,
    ]


# Within a paper, the rows that need a GPU come last.
CLAIMS = [
    claim
    for paper in (_fan(), _wpnet(), _mmbogec(), _mcp(), _cmtl())
    for claim in sorted(paper, key=lambda claim: claim.setting.endswith("paper"))
]

# Our own question, which no paper asks. These rivals train for about the blend's cost.
_SAME_COST = (
    *PROTONET,
    "wpnet",
    "mcp",
    *(name for name in BASELINES if name != "relation"),
)
CLAIMS += [
    Claim(
        OURS,
        "Ahead of each paper's method",
        BEST_BLEND,
        ("fan", "wpnet", "mmbogec", "mcp"),
    ),
    Claim(OURS, "Ahead of ProtoNet", BEST_BLEND, PROTONET),
    Claim(OURS, "Ahead of every method of equal cost", BEST_BLEND, _SAME_COST),
]
