import itertools

from hypothesis import given, settings, strategies as st

from seqbeam.transforms.tensors.epochs import Epochs


@st.composite
def plans(draw):
    return {
        "part_rows": tuple(draw(st.lists(st.integers(1, 30), min_size=1, max_size=4))),
        "batch_size": draw(st.integers(1, 7)),
        "window_batches": draw(st.integers(1, 4)),
        "seed": draw(st.none() | st.integers(0, 3)),
        "drop_remainder": draw(st.booleans()),
        "world_size": draw(st.integers(1, 6)),
        "equal_batches": draw(st.booleans()),
    }


def batches_of_reader(plan, start, epochs, readers):
    """Each as a list of (epoch, part, row), before rows change places within their window."""
    for stretch in plan.stretches(start, epochs, readers):
        ranges, windows = plan.windows(stretch)
        lanes = [
            iter([(stretch.epoch, part, row) for part, piece in pieces for row in piece])
            for pieces in (plan.pieces(stretch.epoch, rows) for rows in ranges)
        ]
        for window in windows:
            shares = zip(lanes, window.lane_rows, strict=True)
            rows = [next(lane) for lane, count in shares for _ in range(count)]
            size = plan.batch_size
            yield from (
                rows[i : i + size] for i in range(window.first_batch * size, len(rows), size)
            )


def batches(plan, start=0, epochs=1, readers=1):
    own = [batches_of_reader(plan, start + reader, epochs, readers) for reader in range(readers)]
    return [batch for turn in itertools.zip_longest(*own) for batch in turn if batch]


@settings(max_examples=300)
@given(plans(), st.integers(1, 4))
def test_ranks_and_readers_share_the_rows_with_no_overlap(fields, readers):
    ranks = [Epochs(**fields, rank=rank) for rank in range(fields["world_size"])]
    by_rank = [batches(plan, readers=readers) for plan in ranks]
    rows = [row for own in by_rank for batch in own for row in batch]
    every_row = {(0, part, row) for part, n in enumerate(fields["part_rows"]) for row in range(n)}

    assert len(rows) == len(set(rows))
    assert set(rows) <= every_row
    assert [len(own) for own in by_rank] == [plan.batches for plan in ranks]
    may_drop = (fields["batch_size"] - 1) * fields["drop_remainder"] + fields["equal_batches"]
    assert len(every_row) - len(rows) <= may_drop * len(ranks)
    if fields["equal_batches"]:
        assert len({len(own) for own in by_rank}) == 1
    for own in by_rank:
        short = [batch for batch in own if len(batch) != fields["batch_size"]]
        assert len(short) <= (not fields["drop_remainder"])


@settings(max_examples=60)
@given(plans(), st.integers(1, 4))
def test_resuming_at_any_batch_gives_the_rest(fields, readers):
    plan = Epochs(**fields | {"world_size": 2}, rank=1)
    whole = batches(plan, 0, 2, readers)
    assert len(whole) == 2 * plan.batches
    for start in range(len(whole) + 2):
        assert batches(plan, start, 2, readers) == whole[start:]
