"""What people use today. Each module runs as `python -m ... SHARDS FEATURES CODEC OUTPUT`.

FEATURES is JSON, so that no peer pays for importing seqbeam. CODEC is one of Parquet's.
"""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple


class Feature(NamedTuple):
    name: str
    type: str
    is_scalar: bool
    is_sequence: bool


def arguments() -> tuple[str, list[Feature], str, str]:
    """A glob for the shards, the features, the codec, and the output folder."""
    shards, features, codec, output = sys.argv[1:]
    return (
        f"{shards}/*",
        [Feature(*fields) for fields in json.loads(Path(features).read_text())],
        codec,
        output,
    )


def cores() -> int:
    return len(os.sched_getaffinity(0))
