"""Read the benchmarks that are published in a layout of their own."""

import os
from pathlib import Path

from ..errors import FewShotError
from .layouts import Classes, any_classes, grouped, image_files, listed_files
from .tables import read_columns

CHESTX_FINDINGS = (
    *("Atelectasis", "Cardiomegaly", "Effusion", "Infiltration"),
    *("Mass", "Nodule", "Pneumothorax"),
)
ISIC_DIAGNOSES = ("MEL", "NV", "BCC", "AKIEC", "BKL", "DF", "VASC")


def omniglot_characters(root: Path) -> Classes:
    """Read `**/<alphabet>/<character>/<image>`, naming each class by both folders."""
    return grouped(("/".join(file.split(os.sep)[-3:-1]), file) for file in image_files(root))  # noqa: PTH206


def isic_lesions(root: Path) -> Classes:
    """Read the challenge's one-hot ground truth, or class folders if it is absent."""
    table = next(iter(sorted(root.rglob("[!.]*Training_GroundTruth.csv"))), None)
    if table is None:
        return any_classes(root)
    rows = []
    for line, (image, *flags) in read_columns(table, ("image", *ISIC_DIAGNOSES)):
        values = [flag.replace(",", ".").removesuffix(".0") for flag in flags]
        if sorted(values) != ["0"] * 6 + ["1"]:
            raise FewShotError(f"{table}, line {line}: expected one 1.0 and six 0.0, not {flags}.")
        rows.append((line, image, ISIC_DIAGNOSES[values.index("1")]))
    return listed_files(table, rows, image_files(root))


def chestx_findings(root: Path) -> Classes:
    """Read the X-rays whose only finding is one of the benchmark's seven."""
    table = next(iter(sorted(root.rglob("Data_Entry_2017*.csv"))), None)
    if table is None:
        return any_classes(root)
    findings = {finding.lower(): finding for finding in CHESTX_FINDINGS}
    rows = [
        (line, image, findings[label.lower()])
        for line, (image, label) in read_columns(table, ("Image Index", "Finding Labels"))
        if label.lower() in findings
    ]
    return listed_files(table, rows, image_files(root))
