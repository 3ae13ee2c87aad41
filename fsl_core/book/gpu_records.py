"""What has been measured on a GPU, or a plain statement that nothing has."""

from ..experiments.experiment import Experiment
from ..experiments.table import EXPERIMENTS
from ..runner.records import Record, is_recorded, recorded
from ..system.storage import results_dir
from .markdown import Markdown, table
from .reports import measured, source_note

STEP_TIMES = "speed-gpu"


def _row(experiment: Experiment, record: Record) -> list[dict[str, str]]:
    """Return a row for each data set that the run was tested on."""
    rows: dict[str, dict[str, str]] = {}
    for result in record.results:
        if result.variant == "default" and result.protocol.ways == 5:
            empty = {
                "Record": experiment.name,
                "Tested on": result.data,
                "1-shot": "",
                "5-shot": "",
            }
            row = rows.setdefault(result.data, empty)
            row[f"{result.protocol.shots}-shot"] = str(result.estimate)
            row["Training"] = f"{record['train_seconds'] / 60:.1f} min"
    return list(rows.values())


def gpu_runs(*methods: str) -> Markdown:
    """Show the records that a GPU made of these methods, or of all."""
    chosen = [e for e in EXPERIMENTS if e.method in methods or not methods]
    records = [(e, recorded(e.name)) for e in chosen if is_recorded(e.name)]
    on_gpu = [
        (e, record) for e, record in records if not record["device"].startswith("CPU")
    ]
    rows = [row for experiment, record in on_gpu for row in _row(experiment, record)]
    if not rows:
        which = "this chapter" if methods else "the book"
        return Markdown(f"The `paper` scale needs a GPU, and {which} has no such run.")
    return table(rows, source_note(record for _, record in on_gpu))


def gpu_step_times() -> Markdown:
    """Show what benchmarks/gpu.py measured."""
    if not (results_dir() / f"{STEP_TIMES}.json").exists():
        return Markdown("No step has been timed on a GPU yet.")
    report = measured(STEP_TIMES)
    rows = [
        {
            "Method": row["method"] + (", compiled" if row["compiled"] else ""),
            "Stage": row["stage"],
            "Images": row["images"],
            "ms a step": row["milliseconds"],
            "Peak GiB": row["peak_gib"],
        }
        for row in report["rows"]
    ]
    return table(rows, f"Recorded by benchmarks/gpu.py on {report['device']}.")
