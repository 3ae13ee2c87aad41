"""`fsl fit` and `fsl predict` on files as people really have them."""

import csv
import os
import shutil
import subprocess
import sys
import unicodedata
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from photos import each, photo, write

from fsl_core import FewShotClassifier, FewShotError, load
from fsl_core.classifier import labelled_photos
from fsl_core.cli import main
from fsl_core.data import archives
from fsl_core.data.cells import label_cell, label_from_cell

ODD = {"007": ("red", 3), "NA": ("green", 2), "café 猫": ("blue", 3)}


def fsl(*words):
    return main([str(word) for word in words])


def rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def contents(source):
    with labelled_photos(source) as (paths, labels):
        return sorted(
            (label, Path(p).read_bytes())
            for p, label in zip(paths, labels, strict=True)
        )


def zipped(folder, path, inside="", slash="/"):
    with zipfile.ZipFile(path, "w") as archive:
        for file in sorted(folder.rglob("*.*")):
            if file.is_file():
                archive.write(
                    file,
                    (inside + file.relative_to(folder).as_posix()).replace("/", slash),
                )
        archive.writestr("__MACOSX/._a.jpg", "junk")
    return path


@pytest.fixture
def model(timm_model, tmp_path):
    path = tmp_path / "my.fsl"
    assert (
        fsl(
            "fit",
            write(tmp_path / "few", each(5)),
            "--out",
            path,
            "--model",
            timm_model,
        )
        == 0
    )
    return path


def test_two_commands_label_a_folder(model, tmp_path):
    new, out = write(tmp_path / "new", each(7), "new"), tmp_path / "predictions.csv"
    (new / "red/broken.jpg").write_text("not a picture")
    command = [sys.executable, "-m", "fsl_core", "predict", model, new, "--out", out]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    found = {row.pop("path"): row for row in rows(out)}
    error = "error: it is empty, damaged or not an image"
    broken = found.pop("red/broken.jpg")
    assert (broken["label"], broken["probability"], broken["status"]) == ("", "", error)
    assert [row["label"] for row in found.values()] == [
        path.split("/")[0] for path in found
    ]
    assert "22 photos" in said and "1 error" in said
    here = (
        FewShotClassifier.load(model)
        .predict_proba([new / path for path in found])
        .max(1)
    )
    assert [float(row["probability"]) for row in found.values()] == pytest.approx(
        here, abs=2e-4
    )


def test_clutter_and_zips_change_nothing(tmp_path):
    folder = write(tmp_path / "photos", ODD)
    clean = contents(folder)
    (folder / "café 猫").rename(folder / unicodedata.normalize("NFD", "café 猫"))
    (folder / "NA/0.png").rename(folder / "NA/my 0.PNG")
    for name in (".DS_Store", "NA/._a.jpg", "Thumbs.db", "NA/.ipynb_checkpoints/0.png"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("junk")
    forms = [("", "/"), ("My photos/", "/"), ("My photos/", "\\")]
    zips = [
        zipped(folder, tmp_path / f"{i}.zip", *form) for i, form in enumerate(forms)
    ]
    for source in (folder, *zips):
        assert contents(source) == clean
        assert load(source, "unseen", 16).hash == load(folder, "unseen", 16).hash


def test_a_zip_is_predicted_like_its_folder_and_read_again_when_it_changes(
    model, tmp_path
):
    new = write(tmp_path / "new", each(2), "new")
    archive = zipped(new, tmp_path / "new.zip", "wrapper/")
    for source, out in [(new, "a.csv"), (archive, "b.csv")]:
        assert fsl("predict", model, source, "--out", tmp_path / out) == 0
    assert [row | {"source": "new.zip"} for row in rows(tmp_path / "a.csv")] == rows(
        tmp_path / "b.csv"
    )
    assert len(load(archive, "unseen", 16)) == 6
    assert len(load(zipped(write(new, each(1), "more"), archive), "unseen", 16)) == 9


@pytest.mark.parametrize(
    "entry", ["../out.png", "/out.png", "a\\..\\..\\out.png", "C:/out.png"]
)
def test_a_zip_never_writes_outside_its_folder(entry, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(entry, "x")
    with pytest.raises(FewShotError, match="outside its own folder"):
        contents(tmp_path / "a.zip")


def test_bad_zips_are_named(tmp_path, monkeypatch):
    path = zipped(write(tmp_path / "photos", {"caf_": ("red", 1)}), tmp_path / "a.zip")
    whole = path.read_bytes()
    for content, cause in [
        (whole[:200], "Cannot unpack"),
        (whole.replace(b"caf_", b"caf\x82"), "UTF-8"),
    ]:
        path.write_bytes(content)
        with pytest.raises(FewShotError, match=cause):
            contents(path)
    path.write_bytes(whole)
    monkeypatch.setattr(archives, "MAX_BYTES", 100)
    with pytest.raises(FewShotError, match="over the limit"):
        contents(path)


TABLES = {
    "clean": ("path,label\n", "{0}/{1},{0}\n"),
    "spreadsheet": (
        "\ufeffMy photos;\r\n;\r\nLabel;File name\r\n",
        "{0};{0}\\{1}\r\n;\r\n",
    ),
    "another machine": (
        "Image,Class,Notes\n",
        "C:\\Users\\me\\photos\\{0}\\{1},{0},fine\n",
    ),
    "tabs and other case": ("FILENAME\tLABEL\n", "./{0}/{2}\t {0} \n"),
    "reviewed predictions": (
        "path,label,probability,status,reviewed\n",
        "{0}/{1},{3},0.9,ok,x\n",
    ),
    "no header": ("", "{0}/{1},{0}\n"),
    "class before name": ("class_name,image_name\n", "{0},{1}\n"),
    "a list at the end": ("filename, label, attributes\n", "{0}/{1},{0},1,2,3\n"),
    "a note over two lines": ("x,y,note\n", '{0}/{1},{0},"fine,\nreally"\n'),
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_gives_what_the_folders_give(form, tmp_path):
    folder, (header, row) = write(tmp_path / "photos", ODD), TABLES[form]
    cells = [
        (f.parent.name, f.name, f.name.upper(), label_cell(f.parent.name))
        for f in folder.glob("*/*")
    ]
    (folder / "labels.csv").write_bytes(
        (header + "".join(row.format(*c) for c in cells)).encode()
    )
    assert contents(folder / "labels.csv") == contents(folder)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label\n0.png,a", "line 2.*several images"),
        ("path,label\nNA/2.png,a", "line 2.*not found"),
        ("path,label\nNA/0.png,a\nNA/0.png,b", "line 3.*both"),
        ("path,label\nNA/0.png,", "line 2.*empty"),
        ("path,label,guess\nNA/0.png,a,a", "none shows as reviewed"),
        (
            "path,a,b\nNA/0.png,1,0\nNA/1.png,0,1e0\n007/0.png,1,0\n007/1.png,?,1",
            "line 5.*should be 0 or 1",
        ),
        ("path,label\nNA/0.png,NaN", "line 2.*missing label"),
        (
            'path,label,note\nNA/0.png,a,"big\nNA/1.png,b,\n',
            "line 2: a quote is not closed",
        ),
        (
            'path,label,note\nNA/0.png,a,"big\n' + "NA/1.png,b,\n" * 13000,
            "line 2: a quote",
        ),
        ("x,y\nNA/9.png,a\nNA/0.png,b", "line 2.*not found"),
        (
            "path,cup,hat\nNA/0.png,1,1\nNA/1.png,0,1\n007/0.png,1,0",
            "line 2: 2 classes are marked",
        ),
        (
            "id,sex,kind\nNA/0.png,f,a\nNA/1.png,f,b\n007/0.png,m,b",
            "'sex' or 'kind'.*--label-column",
        ),
    ],
    ids=lambda text: text[:40],
)
def test_a_doubtful_table_is_named(text, cause, tmp_path):
    (write(tmp_path, ODD) / "labels.csv").write_text(text)
    with pytest.raises(FewShotError, match=cause):
        contents(tmp_path / "labels.csv")


def test_unseen_spaces_do_not_split_a_class(tmp_path):
    text = "path,label\nNA/0.png,red fox\nNA/1.png,red\u00a0fox\n007/0.png,red  fox"
    (write(tmp_path, ODD) / "labels.csv").write_bytes(text.encode())
    assert [label for label, _ in contents(tmp_path / "labels.csv")] == ["red fox"] * 3


def test_no_labelled_photo_or_class_is_dropped_in_silence(tmp_path):
    (write(tmp_path, each(1)) / "empty").mkdir()
    with pytest.raises(FewShotError, match="empty has no images"):
        contents(tmp_path)
    photo("red", 1).save(tmp_path / "loose.png")
    with pytest.raises(FewShotError, match=r"loose\.png is in no class folder"):
        contents(tmp_path)


def test_names_stay_text_in_the_csv_and_the_sheet(timm_model, tmp_path):
    few = write(
        tmp_path / "few", {"=1+1": ("red", 3), "007": ("green", 3), "<b>&": ("blue", 3)}
    )
    out, sheet, model = (tmp_path / name for name in ("p.csv", "sheet.html", "my.fsl"))
    assert fsl("fit", few, "--out", model, "--model", timm_model) == 0
    assert fsl("predict", model, few, "--out", out, "--sheet", sheet) == 0
    found = {
        (row["path"], row["label"])
        for row in rows(out)
        if row["path"].endswith("0.png")
    }
    assert found == {
        ("./=1+1/0.png", "'=1+1"),
        ("007/0.png", "'007"),
        ("<b>&/0.png", "<b>&"),
    }
    page = sheet.read_text()
    assert "<b>" not in page and "&lt;b&gt;&amp;" in page and page.count("<img") == 9


@pytest.mark.parametrize(
    "label", ["-2", "@a", " =a", "1e5", "3/4", "1.50", "MAR1", "TRUE", "1" * 12]
)
def test_what_a_spreadsheet_would_rewrite_is_marked(label):
    assert label_cell(label) == f"'{label}"


@pytest.mark.parametrize(
    "label", ["7", "0", "cat", "NA", "marmot 1", "001.Albatross", "4x4"]
)
def test_other_labels_are_left_alone(label):
    assert label_cell(label) == label


@given(st.text("'=0 1e/aMAR"))
def test_a_marked_label_reads_back(label):
    assert label_from_cell(label_cell(label)) == label


def test_a_failed_run_leaves_the_earlier_output(model, tmp_path, monkeypatch):
    new, out = write(tmp_path / "new", each(7), "new"), tmp_path / "out/predictions.csv"
    assert fsl("predict", model, new, "--out", out) == 0
    earlier, judge, calls = out.read_bytes(), FewShotClassifier.judge_pixels, []

    def stop_in_the_second_batch(self, pixels):
        if calls:
            raise KeyboardInterrupt
        calls.append(1)
        return judge(self, pixels)

    monkeypatch.setattr(FewShotClassifier, "judge_pixels", stop_in_the_second_batch)
    assert fsl("predict", model, new, "--out", out) == 130
    assert out.read_bytes() == earlier and list(out.parent.iterdir()) == [out]


def test_other_files_are_never_overwritten(model, timm_model, tmp_path):
    mine, few = tmp_path / "mine.html", tmp_path / "few"
    mine.write_text("path,label\n")
    assert fsl("fit", few, "--out", mine, "--model", timm_model) == 2
    assert fsl("predict", model, few, "--out", mine) == 2
    assert fsl("predict", model, few, "--out", tmp_path / "p.csv", "--sheet", mine) == 2
    assert (
        fsl("predict", model, few, "--out", shutil.copy(model, tmp_path / "copy")) == 2
    )
    assert mine.read_text() == "path,label\n"
    assert fsl("fit", few, "--out", model, "--model", timm_model) == 0


def test_with_no_network_only_fit_needs_advice(model, tmp_path):
    offline = os.environ | {
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_CACHE": str(tmp_path / "empty"),
    }
    few = tmp_path / "few"
    fit, predict = (
        subprocess.run(
            [sys.executable, "-m", "fsl_core", *words, "--out", tmp_path / "out"],
            env=offline,
            capture_output=True,
            text=True,
        )
        for words in (["fit", few], ["predict", model, few])
    )
    assert (fit.returncode, predict.returncode) == (2, 0)
    assert (
        "connect to huggingface.co once" in fit.stderr and "Traceback" not in fit.stderr
    )
