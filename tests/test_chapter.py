"""What a chapter's first cell sets up."""

import sys
from unittest.mock import MagicMock

import pytest
from helpers import noise_set, tiny_recipe

from fsl_core import (
    Evaluator,
    FewShotError,
    Protocol,
    Stage,
    load,
    paired_difference,
    run,
    train,
)
from fsl_core.book import Chapter, chapter
from fsl_core.book.reports import compare
from fsl_core.jobs import training
from fsl_core.methods import ProtoNet


@pytest.fixture(autouse=True)
def plain_shell(monkeypatch):
    for name in ("FSL_DATA", "FSL_TARGET", "FSL_STEPS", "FSL_KEEP_DIR"):
        monkeypatch.setenv(name, "")


def test_it_says_what_lies_ahead_and_fetches_nothing(capsys, data_dir):
    Chapter("standard", standard="miniimagenet", runs="protonet cmtl")
    said = capsys.readouterr().out
    assert "miniimagenet (about 1,800 MB), eurosat (about 90 MB)" in said
    assert "Training runs: 2." in said
    assert not list(data_dir.iterdir())


def test_data_that_must_come_by_hand_stops_it_at_once():
    with pytest.raises(FewShotError, match="isic has no direct download"):
        Chapter("paper", runs="cmtl")


def test_drive_keeps_the_data_and_is_written_sparingly(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "google.colab.drive", MagicMock())
    monkeypatch.setattr(chapter, "DRIVE", tmp_path)
    monkeypatch.setattr(chapter, "run", MagicMock())
    Chapter("standard", "glyphs", drive=True).run("protonet")
    assert chapter.os.environ["FSL_KEEP_DIR"].startswith(str(tmp_path))
    gap = chapter.run.call_args.kwargs["save_gap"]
    monkeypatch.setattr(training, "save_checkpoint", MagicMock())
    data, stage = noise_set([20] * 5), Stage(steps=4, validations=4)
    options = {
        "validation": Protocol(episodes=2),
        "checkpoint": tmp_path / "c",
        "save_gap": gap,
    }
    train(ProtoNet(), data, data, stage, **options)
    assert training.save_checkpoint.call_count == 1


def test_runs_tested_at_different_shots_are_compared_where_they_can_be():
    both, five = (
        run(tiny_recipe("protonet", test_shots=shots)) for shots in ((1, 5), 5)
    )
    heading = compare(
        {"a": both.record, "b": five.record}, control="b"
    ).text.splitlines()[0]
    assert heading == "| Run | 1-shot | 5-shot | Gain, 5-shot |"

    data, protocol = load("glyphs", "test", 16), both.record.result(shots=1).protocol
    pair = five.method, five.record.recipe.build(1)
    expected = paired_difference(
        *(Evaluator(method, data)(protocol) for method in pair)
    )
    assert Chapter("quick").gain_over_untrained(five) == expected
