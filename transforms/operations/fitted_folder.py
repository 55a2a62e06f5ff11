"""A fitted recipe as files: what `fit` writes, and an output holds as `_recipe/`."""

import hashlib
import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq

from seqbeam.schemas.model import Schema
from seqbeam.schemas.yaml_format import from_yaml, to_yaml
from seqbeam.transforms.errors import DataError, UsageError
from seqbeam.transforms.operations.fits import FittedFigures
from seqbeam.transforms.operations.program import Program
from seqbeam.transforms.operations.recipe_file import MAX_RECIPE_BYTES, RecipeFile
from seqbeam.transforms.operations.vocabulary import Vocabulary
from seqbeam.transforms.storage.protocol import Storage, in_threads, join

FITTED_VERSION = 1
RECIPE_FOLDER = "_recipe"  # In an output.
FITTED = "fitted.json"  # Written last, with the checksums of the others.
RECIPE, INPUT_SCHEMA, OUTPUT_SCHEMA = "recipe.yaml", "input_schema.yaml", "output_schema.yaml"


@dataclass(frozen=True)
class StoredRecipe:
    """A YAML file has no schema and no figures."""

    file: RecipeFile
    schema: Schema | None = None
    figures: Mapping[int, FittedFigures] = field(default_factory=dict)
    map: str | None = None  # The user's function that came before it, by name only.
    digest: str = ""  # Of the figures.


def vocabulary_file(name: str) -> str:
    return f"vocabularies/{quote(name, safe=' ')}.parquet"


def vocabulary_to_bytes(table: pa.Table) -> bytes:
    sink = io.BytesIO()
    pq.write_table(
        table,
        sink,
        compression="zstd",
        use_dictionary=False,
        column_encoding={"id": "DELTA_BINARY_PACKED", "count": "DELTA_BINARY_PACKED"},
    )
    return sink.getvalue()


def vocabulary_from_bytes(data: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False).combine_chunks()


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def folder_files(recipe: StoredRecipe, stored: Mapping[str, str] | None = None) -> dict[str, bytes]:
    """By name, with FITTED last. Leaves out the vocabularies whose checksums are `stored`."""
    assert recipe.schema is not None
    program, stored = Program(recipe.file, recipe.schema, recipe.figures), stored or {}
    files = {
        RECIPE: recipe.file.text.encode(),
        INPUT_SCHEMA: to_yaml(recipe.schema).encode(),
        OUTPUT_SCHEMA: to_yaml(program.output_schema).encode(),
    }
    operations = []
    for _, name, operation, given in program.operations:
        figures = operation.figures if isinstance(operation, Vocabulary) else given.figures
        operations.append({"operation": name, **(figures.numbers if figures else {})})
        has_table = figures is not None and figures.vocabulary is not None
        if (
            figures
            and has_table
            and (path := vocabulary_file(figures.numbers["name"])) not in stored
        ):
            files[path] = vocabulary_to_bytes(figures.vocabulary)
    checksums = {name: checksum(data) for name, data in files.items()} | dict(stored)
    fitted = {
        "format_version": FITTED_VERSION,
        "map": recipe.map,
        "operations": operations,
        "sha256": dict(sorted(checksums.items())),
    }
    return files | {FITTED: json.dumps(fitted, indent=1).encode() + b"\n"}


def read_recipe(path: str, storage: Storage) -> StoredRecipe:
    """From a YAML file, a fitted folder, or an output that holds one."""
    try:
        if storage.stat(path):
            data = storage.read(path, 0, MAX_RECIPE_BYTES + 1)
            return StoredRecipe(RecipeFile.from_bytes(data, path))
        for folder in (path, join(path, RECIPE_FOLDER)):
            if storage.stat(join(folder, FITTED)):
                return _read_folder(folder, storage)
    except OSError as error:
        raise UsageError(f"cannot read the recipe {path}: {error.strerror or error}.") from None
    raise UsageError(
        f"{path} is no recipe: there is no such file, nor a folder with {FITTED} in it. Check the "
        "path; if a run that fits has stopped, rerun it."
    )


def _read_folder(folder: str, storage: Storage) -> StoredRecipe:
    path = join(folder, FITTED)
    try:
        fitted = json.loads(storage.read(path))
        if (version := fitted["format_version"]) <= FITTED_VERSION:
            return _from_files(folder, storage, fitted)
    except (DataError, UsageError):
        raise
    except (AttributeError, KeyError, TypeError, ValueError):
        raise DataError(f"{path} is damaged. Restore it, or fit again.") from None
    raise UsageError(
        f"{path} has format version {version}, and this seqbeam reads up to {FITTED_VERSION}. "
        "Upgrade seqbeam."
    )


def _from_files(folder: str, storage: Storage, fitted: dict) -> StoredRecipe:
    def read(name: str) -> bytes:
        path = join(folder, name)
        if storage.stat(path) and checksum(data := storage.read(path)) == fitted["sha256"][name]:
            return data
        raise DataError(
            f"{path} is missing or has changed since it was fitted. Restore it, or fit again."
        )

    def figures_of(entry: dict) -> FittedFigures:
        numbers = {key: value for key, value in entry.items() if key != "operation"}
        if entry["operation"] != "vocabulary":
            return FittedFigures(numbers)
        return FittedFigures(numbers, vocabulary_from_bytes(read(vocabulary_file(entry["name"]))))

    file = RecipeFile.from_bytes(read(RECIPE), join(folder, RECIPE))
    schema = from_yaml(read(INPUT_SCHEMA).decode(), join(folder, INPUT_SCHEMA))
    found = in_threads(figures_of, fitted["operations"])
    figures = {number: some for number, some in enumerate(found) if some.numbers}
    if Program(file, schema, figures).fitting_rounds():
        raise ValueError
    digest = checksum(json.dumps([fitted["operations"], fitted["sha256"]]).encode())
    return StoredRecipe(file, schema, figures, fitted["map"], digest)
