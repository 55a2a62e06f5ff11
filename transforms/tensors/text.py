"""Text as codes into its distinct values, so that each becomes a Python object only once."""

from dataclasses import replace

import pyarrow as pa

from seqbeam.schemas.arrow import column_type
from seqbeam.schemas.model import Column, Feature
from seqbeam.transforms.columns.flat import Flat, flatten, with_words


def flatten_coded(array: pa.Array, column: Column) -> Flat:
    """As `flatten`, with text as codes and `words`. It may come as an Arrow dictionary."""
    levels = [array]
    while pa.types.is_list(levels[-1].type):
        levels.append(levels[-1].values)
    *lists, leaf = levels
    if not pa.types.is_dictionary(leaf.type):
        return with_words(flatten(array, column), column)
    if len(leaf.dictionary) > len(leaf) or any(level.null_count for level in levels):
        return flatten_coded(array.cast(column_type(column)), column)
    codes = leaf.indices
    for level in reversed(lists):
        codes = pa.ListArray.from_arrays(level.offsets, codes)
    feature = column.feature
    as_codes = Feature(type="int32", shape=feature.shape, required=not feature.is_nullable)
    words = leaf.dictionary.to_numpy(zero_copy_only=False)
    return replace(flatten(codes, replace(column, feature=as_codes)), words=words)
