import random

import numpy as np
import pyarrow as pa
import pytest

from seqbeam.transforms.columns import cells


def cells_of(records):
    steps = [step for record in records for step in record]
    values = pa.array([value for step in steps for value in step], pa.int64())
    return cells.Cells(values, *(np.array([*map(len, it)], np.int64) for it in (steps, records)))


@pytest.mark.parametrize("values_for_a_slice", [0, 10**6], ids=["by runs", "by masks"])
@pytest.mark.parametrize("sizes", [[1], [0, 1, 2]])
def test_kept_cells_are_those_of_the_kept_records(monkeypatch, values_for_a_slice, sizes):
    monkeypatch.setattr(cells, "_VALUES_FOR_A_SLICE", values_for_a_slice)
    rng = random.Random(0)
    for _ in range(200):
        records = [
            [rng.sample(range(99), rng.choice(sizes)) for _ in range(rng.randrange(3))]
            for _ in range(rng.randrange(6))
        ]
        mask = np.array([rng.random() < 0.6 for _ in records], bool)
        kept = cells_of(records).keep(mask)
        expected = cells_of([record for record, keep in zip(records, mask, strict=True) if keep])
        assert kept.values == expected.values
        assert kept.counts.tolist() == expected.counts.tolist()
        assert kept.steps.tolist() == expected.steps.tolist()
