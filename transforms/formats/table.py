"""The formats, by the name that `--format` takes."""

from seqbeam.transforms.formats.parquet import Parquet
from seqbeam.transforms.formats.protocol import Format
from seqbeam.transforms.formats.safetensors import Safetensors
from seqbeam.transforms.formats.tfrecord import TFRecord

FORMATS: dict[str, Format] = {
    "parquet": Parquet(),
    "safetensors": Safetensors(),
    "tfrecord": TFRecord(),
}
