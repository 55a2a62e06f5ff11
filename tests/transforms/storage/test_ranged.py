import io
import random
import threading

import pytest
from hypothesis import given, strategies as st

from seqbeam.transforms.storage.ranged import open_ranged

KIB, MIB = 1 << 10, 1 << 20
DATA = random.Random(0).randbytes(2 * MIB)


@given(st.lists(st.tuples(st.sampled_from(["read", "read", "seek"]), st.integers(0, 3 * MIB // 2))))
def test_it_reads_and_seeks_as_a_file_in_memory_does(steps):
    expected = io.BytesIO(DATA)
    with open_ranged("f", len(DATA), lambda start, length: DATA[start : start + length]) as file:
        for method, argument in steps:
            assert getattr(file, method)(argument) == getattr(expected, method)(argument)
            assert file.tell() == expected.tell()


def test_requests_grow_to_a_bound_in_a_scan_and_shrink_after_a_seek():
    requests = []

    def fetch(start, length):
        requests.append(length)
        return bytes(length)

    with open_ranged("f", 24 * MIB, fetch) as file:
        while file.read(10_000):
            pass
        assert requests == [64 * KIB, 256 * KIB, MIB, 4 * MIB, 8 * MIB, 8 * MIB, 2752 * KIB]
        file.seek(MIB)
        file.read(12)
        assert requests[7:] == [64 * KIB]


def test_a_scan_fetches_ahead_and_a_failure_there_is_raised_only_where_it_is_read():
    asked_ahead = threading.Event()

    def fetch(start, length):
        if start == 320 * KIB:
            asked_ahead.set()
            raise ConnectionError
        return DATA[start : start + length]

    with open_ranged("f", len(DATA), fetch) as file:
        assert file.read(64 * KIB) + file.read(1) == DATA[: 64 * KIB + 1]
        assert asked_ahead.wait(60)
        assert file.read(256 * KIB - 1) == DATA[64 * KIB + 1 : 320 * KIB]
        with pytest.raises(ConnectionError):
            file.read(1)


def test_a_short_answer_is_an_error_and_not_the_end_of_the_file():
    with pytest.raises(OSError, match="shard: asked for 100 bytes at offset 0 and got 3"):
        open_ranged("shard", 100, lambda start, length: b"abc").read()
