"""Read the report that `make bench` writes."""

from typing import Any

Report = dict[str, Any]
Row = dict[str, str]
TASKS = {"step": "A training step", "test": "600 test episodes"}
SUITE_MINUTES = 6


def _ratio(job: str, against: str, ratio: float, aim: float, bound: str = "") -> Row:
    return {
        "Job": job,
        "Against": against,
        "Times as fast": f"{bound}{ratio:.1f}",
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
            rows += [_ratio(job, side, times[side] / ours, 2) for side in sorted(times)]
    return rows


def _methods(part: Report) -> list[Row]:
    rows = []
    for task, title in TASKS.items():
        cases = [case for case in part["rows"] if task in case["peer"]]
        ratios = [case["peer"][task] / case["fsl_core"][task] for case in cases]
        job = f"The other methods, at worst: {title.lower()}"
        rows.append(_ratio(job, "each one's peer", min(ratios), 2))
    return rows


def _photos(part: Report, bfloat16: bool) -> list[Row]:
    rows = []
    kinds = {"large": "12-megapixel", "small": "small"}
    for kind, word in kinds.items():
        times = {side: found["seconds"] for side, found in part[kind].items()}
        ours = times.pop("fsl_core")
        aim = 2.5 if bfloat16 else 1.4
        job = f"Predicting {word} JPEGs"
        rows += [_ratio(job, side, times[side] / ours, aim) for side in times]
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
    """Return each method's ratios at both sizes, and the share that limits them."""
    by_method: dict[str, list[Report]] = {}
    for case in report["methods"]["rows"]:
        by_method.setdefault(case["method"], []).append(case)
    rows = []
    for method, cases in by_method.items():
        row = {"Method": method, "Against": cases[0]["against"]}
        for task, title in TASKS.items():
            timed = [case for case in cases if task in case["peer"]]
            ratios = [case["peer"][task] / case["fsl_core"][task] for case in timed]
            row[title] = " / ".join(f"{ratio:.1f}" for ratio in ratios)
        shares = [case["fsl_core"]["shares"] for case in cases]
        arithmetic = [s["convolution"] + s["matrix products"] for s in shares]
        row["Arithmetic"] = " / ".join(f"{share:.0%}" for share in arithmetic)
        rows.append(row)
    return rows
