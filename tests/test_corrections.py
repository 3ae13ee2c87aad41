"""Predict, correct, fit again and predict again, and lose nothing on the way."""

import csv
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from photos import each, write
from PIL import Image

from fsl_core import FewShotClassifier
from fsl_core.cli import main
from fsl_core.system.storage import atomic

OUT = Path("predictions.csv")


@pytest.fixture
def fsl(timm_model, tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder with few/, new/ and my.fsl.

    Names repeat across the two.
    """
    monkeypatch.chdir(tmp_path)
    write(Path("few"), each(4))
    for file in list(write(Path("new"), each(3), "new").glob("*/*")):
        file.rename(file.with_name(file.name.removeprefix("new")))

    def call(line, status=0):
        code, captured = main(line.split()), capsys.readouterr()
        assert code == status, captured.err
        return captured.out + captured.err

    call(f"fit few --out my.fsl --model {timm_model}")
    return call


def rows(path=OUT):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return {row["path"]: row for row in csv.DictReader(file)}


def edit(changes):
    table = [row | {"note": ""} | changes.get(path, {}) for path, row in rows().items()]
    with OUT.open("w", newline="") as file:
        writer = csv.DictWriter(file, table[0], delimiter=",")
        writer.writeheader()
        writer.writerows(table)


def sizes(path="my.fsl"):
    found = FewShotClassifier.load(path).review_
    return dict(zip(found.classes, found.sizes, strict=True))


CHANGES = {
    "red/0.png": {"label": "pink", "note": "mine"},
    "blue/1.png": {"reviewed": "x"},
}
CORRECTED = {"blue": 5, "green": 4, "pink": 1, "red": 4}


@pytest.mark.parametrize("photos", ["new", "new.zip"])
def test_the_loop_learns_from_reviewed_rows_alone_and_can_be_repeated(fsl, photos):
    shutil.make_archive("new", "zip", "new")
    fsl(f"predict my.fsl {photos}")
    assert "none shows as reviewed" in fsl("fit my.fsl predictions.csv --out my.fsl", 2)
    edit(CHANGES)
    for _ in range(2):
        assert "2 of its 9 rows were reviewed" in fsl(
            "fit my.fsl predictions.csv --out my.fsl"
        )
        assert sizes() == CORRECTED
        fsl(f"predict my.fsl {photos}")


def test_the_original_photos_can_stand_in_for_the_classifier(fsl, timm_model):
    fsl("predict my.fsl new")
    edit(CHANGES)
    Path("new").rename("moved")
    fsl(f"fit few predictions.csv --out other.fsl --model {timm_model}")
    assert sizes("other.fsl") == CORRECTED


def test_corrections_alone_drop_no_photo_and_no_class(fsl, timm_model):
    fsl("predict my.fsl new")
    edit(CHANGES)
    assert "fsl fit my.fsl predictions.csv" in fsl(
        "fit predictions.csv --out my.fsl", 2
    )
    assert "'green'" in fsl(
        f"fit predictions.csv --out other.fsl --model {timm_model}", 2
    )
    assert sizes() == {"blue": 4, "green": 4, "red": 4}


def test_a_second_prediction_keeps_every_edit(fsl):
    fsl("predict my.fsl new")
    fsl("predict my.fsl few")
    assert list(Path().glob("*.csv")) == [OUT]
    fsl("predict my.fsl new")
    edit(CHANGES)
    edited = OUT.read_bytes()
    fsl("predict my.fsl new")
    assert Path("predictions-earlier-1.csv").read_bytes() == edited
    assert [rows()["red/0.png"][name] for name in ("label", "guess")] == ["pink", "red"]
    # Another photo of the same name inherits nothing, and the reviews are again kept
    # aside.
    fsl("predict my.fsl few")
    assert not any(row["reviewed"] for row in rows().values())
    assert rows(Path("predictions-earlier-2.csv"))["red/0.png"]["label"] == "pink"


def test_one_photo_gets_a_runner_up_and_a_reason(fsl):
    Image.effect_noise((48, 48), 200).save("odd.png")
    fsl("predict my.fsl odd.png")
    (row,) = rows().values()
    assert row["status"] == "unsure" and "unlike every labelled photo" in row["reason"]
    assert row["runner_up"] not in ("", row["label"])
    assert 0 < float(row["runner_up_probability"]) <= float(row["probability"])


def test_the_sheet_shows_every_unsure_and_unreadable_photo(fsl):
    for number in range(80):
        Image.effect_noise((48, 48), 200).save(f"new/odd{number}.png")
    Path("new/<raw>.CR2").write_bytes(b"raw")
    fsl("predict my.fsl new --sheet sheet.html")
    page = Path("sheet.html").read_text()
    unsure = [path for path, row in rows().items() if row["status"] == "unsure"]
    assert len(unsure) >= 80 and all(f'alt="{path}"' in page for path in unsure)
    assert "&lt;raw&gt;.CR2: error: .cr2 files are not read" in page


def test_the_sheet_cannot_be_the_table(fsl):
    assert "cannot both be" in fsl(
        "predict my.fsl new --out a.html --sheet ./new/../a.html", 2
    )


@pytest.mark.skipif(os.name != "posix", reason="needs pipes and links")
def test_a_link_and_a_pipe_stay_what_they_are(fsl):
    Path("real.csv").touch(mode=0o600)
    OUT.symlink_to("real.csv")
    fsl("predict my.fsl new")
    assert OUT.is_symlink() and stat.S_IMODE(OUT.stat().st_mode) == 0o600
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    fsl("predict my.fsl new --out pipe")
    assert (
        Path("pipe").is_fifo()
        and os.read(reader, 10**5) == Path("real.csv").read_bytes()
    )
    os.close(reader)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_the_next_write_clears_what_a_kill_left_but_not_what_is_in_use(tmp_path):
    code = f"""
import os, pathlib
from fsl_core.system.storage import atomic
with atomic(pathlib.Path({str(tmp_path / "a")!r})) as scratch:
    scratch.write_text("half")
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert list(tmp_path.iterdir())
    with atomic(tmp_path / "b") as outer:
        outer.write_text("outer")
        with atomic(tmp_path / "c") as inner:
            inner.write_text("inner")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "b": "outer",
        "c": "inner",
    }


def test_a_code_page_without_a_classs_letters_stops_nothing(
    fsl, timm_model, monkeypatch
):
    Path("few/red").rename("few/杯")
    with Path("report.txt").open("w", encoding="cp1252") as report:
        monkeypatch.setattr(sys, "stdout", report)
        assert main(["fit", "few", "--out", "my.fsl", "--model", timm_model]) == 0
    assert "\\u676f (4 photos)" in Path("report.txt").read_text()
