"""The examples that leave all their preprocessing to a recipe."""

import json
import re
import runpy
import subprocess
import sys

import numpy as np

import seqbeam
from tests.commands import EXAMPLE, PROJECT, rows
from tests.pages import follow
from tests.records import read_frames, read_record

NEXT_ITEM = PROJECT / "examples" / "next_item"
WITHOUT_SEQBEAM = (
    "import runpy, sys; sys.modules['seqbeam'] = None; runpy.run_path(sys.argv.pop(1))"
)


def test_raw_clicks_become_a_model_that_answers_with_no_seqbeam(tmp_path, capsys):
    runpy.run_path(NEXT_ITEM / "train.py")["main"](tmp_path)
    printed = capsys.readouterr().out
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", printed)]
    by_chance = np.log(seqbeam.load_recipe(tmp_path / "rows").id_count("item"))
    assert losses[-1] < 0.9 * losses[0] and float(printed.split()[-1]) < 0.9 * by_chance

    shard = EXAMPLE / "clicks-00000-of-00004.tfrecord"
    command = [sys.executable, "-c", WITHOUT_SEQBEAM, NEXT_ITEM / "serve.py", tmp_path, shard]
    suggested = json.loads(subprocess.check_output(command, timeout=600))
    assert len(set(suggested)) == 3 and suggested[0] == 1  # By far the commonest of the example.


def test_raw_audio_becomes_scaled_frames_and_multi_hot_labels(tmp_path, monkeypatch):
    follow("serving.md", tmp_path, monkeypatch)
    clips = [read_record(record)[0] for record in read_frames("clips.tfrecord")]
    samples = [np.frombuffer(clip["audio"][0], "<i2")[:16_000] for clip in clips]
    mean, std = np.concatenate(samples).mean(), np.concatenate(samples).std()
    for row, clip, own in zip(rows("frames"), clips, samples, strict=True):
        assert np.shape(row["frames"]) == (len(own) // 160, 160)
        assert np.allclose(np.ravel(row["frames"]), (own - mean) / std, atol=1e-6)
        assert row["labels"] == [int(tone in clip["sounds"]) for tone in range(4)]
