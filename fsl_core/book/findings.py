"""Show the papers' claims with what was measured of each, and its verdict."""

from collections.abc import Sequence

from ..results import Estimate
from ..runner.comparison import signed
from .claims import CLAIMS, Claim
from .evidence import SHOTS, planned
from .markdown import Formatted, Markdown, folded, table
from .published import DATA_NAMES
from .verdicts import NOT_TESTED, Finding, judge

NOTHING = "–"
NOTE = (
    "Recorded. A signed figure is a gain, in points unless its row says otherwise, and "
    "an unsigned one is an accuracy. A row uses the seeds that all its models have. "
    "Intervals are 95%, and with one seed cover only the luck of the test episodes."
)


def _figure(finding: Finding, gain: Estimate | None) -> str:
    if gain is None:
        return NOTHING
    if finding.claim.absolute:
        return str(gain)
    # An exact count has no interval.
    return signed(gain).removesuffix(" ± 0.00")


def _basis(finding: Finding) -> str:
    """Say on what a row rests, and why it has no verdict if it has none."""
    recipe = finding.records[0].recipe
    data = DATA_NAMES[recipe.data]
    if recipe.targets:
        samples = any(target.endswith("-sample") for target in recipe.targets)
        data += " to target samples" if samples else " to the targets"
    seeds = f"{finding.seeds} seed{'s' * (finding.seeds > 1)}"
    basis = f"{data}, {finding.records[0]['steps']:,} steps, {seeds}"
    return f"{basis}: {finding.lacks}" if finding.lacks else basis


def _verdict(finding: Finding) -> str:
    """Give the verdicts on direction and size, once if they are the same."""
    direction = finding.direction
    size = finding.size
    if direction and size and direction != size:
        return f"direction {direction}; size {size}"
    return direction or size


def _row(finding: Finding) -> dict[str, str]:
    claim = finding.claim
    row: dict[str, str] = {}
    if claim.own:
        row["Our question"] = Formatted(f"{claim.text} `{claim.label}`")
        answers = {"supported": "yes", "not supported": "no", NOT_TESTED: "open"}
        row["Answer"] = answers.get(finding.direction, "no clear difference")
    else:
        row["The paper's claim"] = Formatted(f"{claim.text} `{claim.label}`")
        row["Verdict"] = _verdict(finding)
    row |= {f"{k}-shot": _figure(finding, finding.gains.get(k)) for k in SHOTS}
    return row | {"Evidence": _basis(finding)}


def _commands(findings: Sequence[Finding]) -> Markdown:
    lines = []
    for finding in findings:
        comparison = finding.comparison
        names = {
            experiment.name: None
            for model in (comparison.ahead, *comparison.behind)
            for shots in SHOTS
            for experiment in planned(model, comparison.setting, shots)
            if experiment.seed in {record["seed"] for record in finding.records}
        }
        lines.append(f"# {finding.claim.label}")
        lines.append(f"fsl reproduce --results mine {' '.join(names)}")
    return Markdown("```bash\n" + "\n".join(lines) + "\n```")


def _without_runs(claims: Sequence[Claim]) -> str:
    items = "\n".join(f"- {claim.text} (`{claim.label}`)" for claim in claims)
    return f"These claims lack fully trained runs, so they are {NOT_TESTED}:\n\n{items}"


def findings(paper: str) -> Markdown:
    """Show a paper's claims, then our own questions, and then their commands."""
    judged = [(claim, judge(claim)) for claim in CLAIMS[paper]]
    found = [finding for _, finding in judged if finding]
    theirs = [_row(finding) for finding in found if not finding.claim.own]
    ours = [_row(finding) for finding in found if finding.claim.own]
    unmeasured = [claim for claim, finding in judged if not (finding or claim.own)]
    parts = [table(theirs, NOTE).text] if theirs else []
    if unmeasured:
        parts.append(_without_runs(unmeasured))
    if ours:
        parts.append(table(ours).text)
    parts.append(folded(_commands(found), "Commands for these rows").text)
    return Markdown("\n\n".join(parts))


def main_findings() -> Markdown:
    """Show each paper's main claim, its verdict, and the figure at 5 shots."""
    rows = []
    for paper, (claim, *_) in CLAIMS.items():
        row = {
            "Paper": Formatted(f"[{paper}]({paper.lower()}.ipynb)"),
            "Main claim": claim.text,
            "Verdict": NOT_TESTED,
            "Ours, 5-shot": NOTHING,
        }
        if finding := judge(claim):
            unit = "%" if claim.absolute else " points"
            data = DATA_NAMES[finding.records[0].recipe.data]
            where = "" if claim.absolute else f" on {data}"
            row["Verdict"] = _verdict(finding)
            row["Ours, 5-shot"] = _figure(finding, finding.gains[5]) + unit + where
        rows.append(row)
    return table(rows)
