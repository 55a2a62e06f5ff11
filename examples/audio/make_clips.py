"""Writes made-up clips as Examples: the raw bytes of a few tones in noise, and which those are.

python examples/audio/make_clips.py FILE
"""

import sys

import numpy as np
import tensorflow as tf

CLIPS, RATE, FRAME = 200, 16_000, 160
TONES = np.array([300, 700, 1500, 3100])  # In hertz.


def clip(random: np.random.Generator) -> bytes:
    sounds = np.flatnonzero(random.random(len(TONES)) < 0.4)
    seconds = np.arange(FRAME * random.integers(50, 150)) / RATE
    tones = np.sin(2 * np.pi * TONES[sounds, None] * seconds).sum(axis=0)
    samples = 4000 * tones + random.normal(0, 500, len(seconds))
    record = tf.train.Example()
    record.features.feature["audio"].bytes_list.value.append(samples.astype("<i2").tobytes())
    record.features.feature["sounds"].int64_list.value.extend(sounds)
    return record.SerializeToString(deterministic=True)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    with tf.io.TFRecordWriter(sys.argv[1]) as writer:
        for _ in range(CLIPS):
            writer.write(clip(random))
