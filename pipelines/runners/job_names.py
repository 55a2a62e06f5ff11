"""One job name for one output folder, by which a cluster can spare a second job the same work."""

import hashlib
import os
import re

from seqbeam.transforms.storage.protocol import is_remote


def job_name(output: str) -> str:
    """Within Dataflow's rules for a name. deploy/dataflow/run makes the same one with no Python."""
    folder = output.rstrip("/") if is_remote(output) else os.path.realpath(output)
    readable = re.sub("[^A-Za-z0-9]+", "-", folder.rpartition("://")[2]).lower()[-40:]
    digest = hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]
    return re.sub("-+", "-", f"seqbeam-{readable}-{digest}")
