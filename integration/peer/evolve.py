"""Reads and changes tables without a key through pypaimon, in the warehouse at $WAREHOUSE.

Each line of standard input is a JSON array. Its answer is JSON lines, or {"error":…}, and then {"end":true}.

    ["read", TABLE]                       the rows, each with its _ROW_ID if it has one
    ["copy", TABLE, OTHER]                creates a table like another, with its rows
    ["insert", TABLE, ROWS]
    ["update", TABLE, COLUMN, IDS, VALUE] in the rows whose column id is among some
    ["delete", TABLE, IDS]
    ["index", TABLE, COLUMN]
    ["export", TABLE, WRITER, FILE]       writes the rows as Parquet, with arrow, arrow2 or duckdb
"""

import glob
import json
import os
import sys
from collections.abc import Callable
from typing import Any

import duckdb
import pyarrow
import pyarrow.parquet
from pypaimon import CatalogFactory, Schema

from read import to_json


def catalog() -> Any:
    return CatalogFactory.create({"warehouse": os.environ["WAREHOUSE"]})


def open_table(name: str) -> Any:
    return catalog().get_table(f"default.{name}")


def scan(table: Any, columns: list[str] | None = None, ids: list[int] | None = None) -> Any:
    builder = table.new_read_builder()
    if columns:
        builder = builder.with_projection(columns)
    if ids:
        builder = builder.with_filter(builder.new_predicate_builder().is_in("id", ids))
    return builder.new_read().to_arrow(builder.new_scan().plan().splits())


def commit(table: Any, prepare: Callable[[Any], Any]) -> None:
    builder = table.new_batch_write_builder()
    builder.new_commit().commit(prepare(builder))


def append(table: Any, rows: Any) -> None:
    def prepare(builder: Any) -> Any:
        writer = builder.new_write()
        writer.write_arrow(rows)
        return writer.prepare_commit()

    commit(table, prepare)


def read(name: str) -> None:
    schemas = glob.glob(f"{os.environ['WAREHOUSE']}/default.db/{name}/schema/schema-*")
    with open(max(schemas, key=lambda path: (len(path), path)), encoding="utf-8") as schema:
        row_type = json.load(schema)
    if "row-tracking.enabled" in row_type["options"]:
        row_type["fields"].append({"name": "_ROW_ID", "type": "BIGINT"})
    for row in scan(open_table(name), [field["name"] for field in row_type["fields"]]).to_pylist():
        print(json.dumps(to_json(row, row_type)))


def copy(name: str, other: str) -> None:
    like = open_table(other).table_schema
    catalog().create_table(f"default.{name}", Schema(like.fields, like.partition_keys, options=like.options), False)
    append(open_table(name), scan(open_table(other)))


def insert(name: str, rows: list[dict[str, Any]]) -> None:
    table = open_table(name)
    append(table, pyarrow.Table.from_pylist(rows, schema=scan(table).schema))


def update(name: str, column: str, ids: list[int], value: Any) -> None:
    table = open_table(name)
    rows = scan(table, ["id", column, "_ROW_ID"], ids)
    changed = pyarrow.table({"_ROW_ID": rows["_ROW_ID"], column: pyarrow.array([value] * len(rows), rows[column].type)})
    if len(rows):
        commit(table, lambda batch: batch.new_update().with_update_type([column])
               .update_by_arrow_with_row_id(changed))


def delete(name: str, ids: list[int]) -> None:
    table = open_table(name)
    if row_ids := scan(table, ["id", "_ROW_ID"], ids)["_ROW_ID"].to_pylist():
        commit(table, lambda builder: builder.new_update().delete_by_row_id(row_ids))


def index(name: str, column: str) -> None:
    open_table(name).create_global_index(column, "btree")


def export(name: str, writer: str, path: str) -> None:
    rows = scan(open_table(name))
    if writer == "duckdb":
        duckdb.connect(config={"autoinstall_known_extensions": False}).from_arrow(rows).write_parquet(path)
    elif writer == "arrow2":
        pyarrow.parquet.write_table(rows, path, data_page_version="2.0")
    else:
        pyarrow.parquet.write_table(rows, path, compression="zstd", use_dictionary=False,
                                    row_group_size=1000, use_deprecated_int96_timestamps=True)


def main() -> None:
    actions: list[Callable[..., None]] = [read, copy, insert, update, delete, index, export]
    for line in sys.stdin:
        verb, *arguments = json.loads(line)
        try:
            next(action for action in actions if action.__name__ == verb)(*arguments)
        except Exception as error:
            print(json.dumps({"error": repr(error)}))
        print('{"end":true}', flush=True)


if __name__ == "__main__":
    main()
