"""Writes three made-up days of visits to a shop. On the third, something upstream has gone wrong.

python examples/make_days.py FOLDER
"""

import random
import sys
from pathlib import Path

import tensorflow as tf

VISITS_PER_DAY, ITEMS = 2000, 200
COUNTRIES = [b"US", b"DE", b"JP", b"NO", b"BR"]
NEW_YEAR = 1_767_225_600_000  # 2026, in milliseconds.


def visit(rng: random.Random, day: int) -> bytes:
    is_broken = day == 3  # Prices come in cents, and a robot in Brazil visits.
    record = tf.train.SequenceExample()
    context, lists = record.context.feature, record.feature_lists.feature_list
    context["user_id"].int64_list.value.append(rng.randrange(10**12))
    weights = [40, 25, 15, 10, 90 if is_broken else 10]
    context["country"].bytes_list.value.extend(rng.choices(COUNTRIES, weights))
    item, time = rng.randrange(ITEMS), NEW_YEAR + (day - 1) * 86_400_000 + rng.randrange(86_000_000)
    for _ in range(rng.randint(1, 12)):
        item = (item + 1) % ITEMS if rng.random() < 0.8 else rng.randrange(ITEMS)
        time += rng.randint(500, 30_000)
        price = round(rng.lognormvariate(2, 0.8), 2) * (100 if is_broken else 1)
        lists["item_id"].feature.add().int64_list.value.append(5000 + item)
        lists["price"].feature.add().float_list.value.append(price)
        lists["time"].feature.add().int64_list.value.append(time)
    return record.SerializeToString(deterministic=True)


if __name__ == "__main__":
    rng = random.Random(0)
    for day in (1, 2, 3):
        folder = Path(sys.argv[1], f"2026-01-0{day}")
        folder.mkdir(parents=True, exist_ok=True)
        with tf.io.TFRecordWriter(str(folder / "visits.tfrecord")) as writer:
            for _ in range(VISITS_PER_DAY):
                writer.write(visit(rng, day))
