"""Read the benchmarks that are published in a layout of their own."""

from pathlib import Path

from .files import Classes, PhotoIndex, grouped, image_files
from .labels import listed_files, read_labels
from .layouts import ANY_COLUMNS, any_classes
from .tables import read_table

CHESTX_FINDINGS = (
    *("Atelectasis", "Cardiomegaly", "Effusion", "Infiltration"),
    *("Mass", "Nodule", "Pneumothorax"),
)


def omniglot_characters(root: Path) -> Classes:
    """Read `**/<alphabet>/<character>/<image>`, naming each class by both folders."""
    files = image_files(root)
    return grouped(("/".join(Path(file).parts[-3:-1]), file) for file in files)


def isic_lesions(root: Path) -> Classes:
    """Read the challenge's one-hot ground truth, or class folders if it is absent."""
    path = min(root.rglob("[!.]*Training_GroundTruth.csv"), default=None)
    if path is None:
        return any_classes(root)
    index = PhotoIndex(image_files(root), path.parent)
    return read_labels(read_table(path, index), index, ANY_COLUMNS)[0]["all"]


def chestx_findings(root: Path) -> Classes:
    """Read the X-rays whose only finding is one of the benchmark's seven."""
    path = min(root.rglob("Data_Entry_2017*.csv"), default=None)
    if path is None:
        return any_classes(root)
    index = PhotoIndex(image_files(root), path.parent)
    table = read_table(path, index)
    cells = table.cells(table.position("Image Index"), table.position("Finding Labels"))
    findings = {finding.lower(): finding for finding in CHESTX_FINDINGS}
    rows = [
        (line, image, findings[label.lower()])
        for line, (image, label) in cells.items()
        if label.lower() in findings
    ]
    return listed_files(table, rows, index)
