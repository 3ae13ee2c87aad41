"""Read the report that `make bench` writes."""

from statistics import median
from typing import Any

Report = dict[str, Any]
Row = dict[str, str]
TASKS = {"step": "A training step", "test": "600 test episodes"}
AIM = 2
SUITE_MINUTES = 6


def _ratio(job: str, against: str, ratio: float, aim: float, bound: str = "") -> Row:
    return {
        "Job": job,
        "Against": against,
        "Times as fast": f"{bound}{ratio:.2f}",
        "Aim": f"{aim:g}",
        "Met": "yes" if ratio >= aim else "no",
    }


def _reaches(point: Report, target: list[float]) -> bool:
    return all(own >= aim for own, aim in zip(point["accuracy"], target, strict=True))


def _accuracy(part: Report) -> list[Row]:
    ours = part["fsl_core"][-1]
    theirs = part["easyfsl"][-1]
    ratio = theirs["seconds"] / ours["seconds"] if _reaches(ours, part["target"]) else 0
    # If easyfsl was stopped short of the target, it needs at least that long.
    bound = "" if _reaches(theirs, part["target"]) else "over "
    job = "Reaching CIFAR-FS's published accuracy"
    return [_ratio(job, "easyfsl's tutorial", ratio, 15, bound)]


def _protonet(part: Report) -> list[Row]:
    rows = []
    for name, size in (("omniglot", 28), ("miniimagenet", 84)):
        for task, title in TASKS.items():
            times = {side: found["seconds"] for side, found in part[name][task].items()}
            ours = times.pop("fsl_core")
            job = f"ProtoNet, {size} px: {title.lower()}"
            rows += [_ratio(job, side, times[side] / ours, AIM) for side in times]
    return rows


def _method_ratio(case: Report, task: str) -> float:
    return case["peer"][task.removeprefix("float32 ")] / case["fsl_core"][task]


def _arithmetic(case: Report, task: str) -> float:
    shares = case["fsl_core"]["shares"][task]
    return shares["convolution"] + shares["matrix products"]


def _methods(part: Report) -> list[Row]:
    rows = []
    for task, title in TASKS.items():
        cases = [case for case in part["rows"] if task in case["fsl_core"]]
        ratios = [_method_ratio(case, task) for case in cases]
        for word, pick in (("median", median), ("worst", min)):
            job = f"The other methods, {word}: {title.lower()}"
            rows.append(_ratio(job, "each one's peer", pick(ratios), AIM))
    return rows


def _photos(part: Report, bfloat16: bool) -> list[Row]:
    aims = {"fsl_core": ("float32", 1.4)}
    if bfloat16:
        aims = {"fsl_core": ("bfloat16", 2.5), "fsl_core in float32": ("float32", 1.4)}
    rows = []
    for kind, word in {"large": "12-megapixel", "small": "small"}.items():
        times = {side: found["seconds"] for side, found in part[kind].items()}
        peer = min(
            (side for side in times if side.startswith("timm")), key=times.__getitem__
        )
        for side, (numbers, aim) in aims.items():
            job = f"Predicting {word} JPEGs in {numbers}"
            rows.append(_ratio(job, peer, times[peer] / times[side], aim))
    return rows


def _tuning(part: Report) -> list[Row]:
    ratio = part["version 0.1"]["seconds"] / part["fsl_core"]["seconds"]
    return [_ratio("CMTL's fine-tuned test tasks", "version 0.1", ratio, 3)]


def _suite(part: Report) -> list[Row]:
    minutes = part["seconds"] / 60
    outcome = "passes" if part["passed"] else "FAILS"
    job = f"make test {outcome} in {minutes:.1f} minutes"
    return [_ratio(job, f"{SUITE_MINUTES} minutes", SUITE_MINUTES / minutes, 1)]


def speed_ratios(report: Report) -> list[Row]:
    """Return every job's speed as a multiple of its peer's, beside our aim for it."""
    readers = {
        "accuracy": _accuracy,
        "protonet": _protonet,
        "methods": _methods,
        "photos": lambda part: _photos(part, "BF16" in report["device"]),
        "tuning": _tuning,
        "suite": _suite,
    }
    rows: list[Row] = []
    for name, read in readers.items():
        rows += read(report[name]) if name in report else []
    return rows


def method_ratios(report: Report) -> list[Row]:
    """Return each method's ratios, at both sizes."""
    by_method: dict[str, list[Report]] = {}
    for case in report["methods"]["rows"]:
        by_method.setdefault(case["method"], []).append(case)
    titles = {"step": "Step", "float32 step": "Step in float32", "test": "Test"}
    rows = []
    for method, cases in by_method.items():
        row = {"Method": method, "Against": cases[0]["against"]}
        for task, title in titles.items():
            timed = [case for case in cases if task in case["fsl_core"]]
            ratios = [f"{_method_ratio(case, task):.1f}" for case in timed]
            row[title] = " / ".join(ratios) or "–"
        rows.append(row)
    return rows


def method_limits(report: Report) -> list[Row]:
    """Return the profile of each step or test that is short of the aim.

    Its ceiling is the ratio that we would reach if only the arithmetic took any time.
    """
    rows = []
    for case in report["methods"]["rows"]:
        for task in filter(case["fsl_core"].__contains__, TASKS):
            ratio = _method_ratio(case, task)
            if ratio < AIM:
                share = _arithmetic(case, task)
                rows.append(
                    {
                        "Job": f"{case['method']}, {case['size']} px, {task}",
                        "Times as fast": f"{ratio:.2f}",
                        "Arithmetic": f"{share:.0%}",
                        "Ceiling": f"{ratio / share:.1f}",
                    }
                )
    return rows
