"""A schema's rules, applied to data that is already in Arrow."""

import pyarrow as pa

from seqbeam.schemas.arrow import arrow_schema
from seqbeam.schemas.model import Schema
from seqbeam.transforms.columns.cells import to_column
from seqbeam.transforms.columns.verdicts import Reject
from seqbeam.transforms.encoding.encoder import Encoder
from seqbeam.transforms.encoding.fitting import misfit
from seqbeam.transforms.errors import DataError


class Validator:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema.model_copy(update={"unknown_features": "ignore"})
        self._fields = arrow_schema(schema)
        self._encoder = Encoder(schema)

    def validate(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, list[Reject]]:
        """The sound rows as `parse` would give them, with any other columns, and the rejects."""
        if problem := misfit(batch.schema, self._schema):
            raise DataError(problem)
        columns, verdicts = self._encoder.check(batch)
        accepted = verdicts.accepted()
        valid = batch.filter(pa.array(accepted))
        for column, field, cells in zip(self._schema.columns, self._fields, columns, strict=True):
            array = to_column(cells.keep(accepted), column)
            valid = valid.set_column(valid.schema.get_field_index(field.name), field, array)
        return valid, verdicts.rejects()
