"""Parquet."""

import json
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tnexp.data.cells import Fillings, RawTable, label_of
from tnexp.errors import InputError

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


def read(stream: BinaryIO) -> RawTable:
    """An index with a name is a column like any other."""
    file = pq.ParquetFile(stream)
    whole = file.read()
    meta = whole.schema.pandas_metadata
    flat = meta and {"pandas": json.dumps(meta | {"index_columns": [], "column_indexes": []})}
    frame = whole.replace_schema_metadata(flat).to_pandas(integer_object_nulls=True)
    frame.columns, frame.index = whole.column_names, pd.RangeIndex(1, len(frame) + 1)
    table = RawTable.of(frame)
    table.unnamed = [k for k, name in enumerate(table.names) if _UNNAMED_INDEX.fullmatch(name)]
    table.rewrite = partial(_rewrite, whole, file.metadata)
    return table


def _rewrite(
    whole: pa.Table, facts: pq.FileMetaData, fillings: Fillings, added: Sequence[str],
    stream: BinaryIO,
) -> None:  # fmt: skip
    for name in added:
        whole = whole.append_column(name, pa.nulls(len(whole)))
    for k, (rows, values) in fillings.items():
        field, column = whole.field(k), whole.column(k).combine_chunks()
        new = _arrow(pd.Series(values))
        new = new.dictionary_decode() if pa.types.is_dictionary(new.type) else new
        # An empty column was given its type by chance.
        numbers = pa.types.is_floating(new.type) or pa.types.is_integer(new.type)
        unfit = pa.types.is_null(field.type) or (pa.types.is_floating(field.type) and not numbers)
        if unfit and len(rows) == len(column):
            column = pa.nulls(len(column), new.type)
        places = np.arange(len(column))
        places[rows] = len(column) + np.arange(len(rows))
        try:
            column = pa.chunked_array([column, _like(column, new)]).combine_chunks().take(places)
        except pa.ArrowException as error:
            raise InputError(f"column {field.name!r} cannot hold its fillings ({error})") from None
        whole = whole.set_column(k, field.with_type(column.type), column)
    codec = facts.row_group(0).column(0).compression.replace("UNCOMPRESSED", "none")
    pq.write_table(whole, stream, compression=codec.removesuffix("_RAW"))


def _like(column: pa.Array, new: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return pc.dictionary_encode(new.cast(column.type.value_type)).cast(column.type)
    if pa.types.is_decimal(column.type) and pa.types.is_decimal(new.type):
        wide = pa.decimal128(38, max(new.type.scale, column.type.scale))
        new = pc.round(new.cast(wide), column.type.scale)
    return new.cast(column.type)


def _arrow(column: pd.Series) -> Any:
    try:
        return pa.Array.from_pandas(column)
    except pa.ArrowException, OverflowError:  # numbers and text in one column
        return pa.array([label_of(value) or None for value in column], pa.string())


def write(frame: pd.DataFrame, stream: BinaryIO) -> None:
    names = list(map(label_of, frame.columns))
    if len(set(names)) < len(names):
        raise InputError("two columns have the same name, which Parquet does not allow")
    mixed = {
        name: _arrow(column).to_pandas(integer_object_nulls=True).array
        for name, (_, column) in zip(names, frame.items(), strict=True)
        if column.dtype == object
    }
    frame.set_axis(names, axis=1).assign(**mixed).to_parquet(stream, index=False)
