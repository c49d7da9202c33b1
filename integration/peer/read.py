"""Reads merger's tables with pypaimon, pyiceberg and DuckDB, and prints their rows as merger's JSON lines.

Each line of standard input is a request, with tabs between its fields. Each answer ends with {"end":true}.

    pypaimon WAREHOUSE TABLE [COLUMN JSON]               the rows, or those whose column equals the value
    duckdb WAREHOUSE TABLE FILE...                       the live rows of the Parquet files of a fully compacted table
    pyiceberg WAREHOUSE TABLE [COLUMN OPERATOR VALUE]    the rows as Iceberg; the operator is =, <, >= or null
    duckdb-iceberg WAREHOUSE TABLE [CONDITION]           the same, under a condition in SQL
    run FILE                                             the output of a Python script; DuckDB has its extensions there

After the name of an Iceberg reader, -count asks only for the number of rows that meet the condition.
"""

import base64
import datetime
import functools
import importlib
import json
import math
import os
import runpy
import struct
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import duckdb
import pyarrow
from pyiceberg import expressions
from pyiceberg.table import StaticTable
from pypaimon import CatalogFactory


def format_time(moment: datetime.datetime | datetime.time, sql_type: str) -> str:
    digits = int(sql_type[sql_type.index("(") + 1])
    whole, fraction = moment.isoformat(timespec="microseconds").removesuffix("+00:00").split(".")
    fraction = (fraction + f"{getattr(moment, 'nanosecond', 0):03}")[:digits]
    return whole + ("." + fraction if digits else "") + ("Z" if "ZONE" in sql_type else "")


def format_float(number: float, sql_type: str) -> float | str:
    if not math.isfinite(number):
        return json.dumps(number)
    if not sql_type.startswith("FLOAT"):
        return number
    shortest = (float(f"{number:.{digits}g}") for digits in range(1, 10))
    return next(n for n in shortest if abs(n) < 3.4028236e38 and struct.pack("f", n) == struct.pack("f", number))


def to_json(value: Any, paimon_type: Any) -> Any:
    """Converts a value to the form that it has in merger's JSON output. The type is as in a Paimon schema file."""
    if value is None:
        return None
    if isinstance(paimon_type, dict):
        if "element" in paimon_type:
            return [to_json(element, paimon_type["element"]) for element in value]
        if "fields" in paimon_type:
            return {field["name"]: to_json(value[field["name"]], field["type"]) for field in paimon_type["fields"]}
        return {str(key): to_json(entry, paimon_type["value"]) for key, entry in dict(value).items()}
    if isinstance(value, int) and paimon_type.startswith("TIME("):  # Stored as milliseconds since midnight.
        value = datetime.datetime.fromtimestamp(value / 1000, datetime.UTC).time()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float):
        return format_float(value, paimon_type)
    if isinstance(value, datetime.datetime | datetime.time):
        return format_time(value, paimon_type)
    if paimon_type.startswith("DECIMAL"):
        return f"{value:f}"
    return value.isoformat() if isinstance(value, datetime.date) else value


def read_pypaimon(table: Any, condition: list[str]) -> pyarrow.Table:
    # pypaimon refuses merge options that it lacks. With deletion vectors there is nothing left to merge.
    if table.table_schema.options.get("deletion-vectors.enabled") == "true":
        table = table.copy({"merge-engine": "deduplicate"})
    builder = table.new_read_builder()
    if condition:
        builder = builder.with_filter(builder.new_predicate_builder().equal(condition[0], json.loads(condition[1])))
    return builder.new_read().to_arrow(builder.new_scan().plan().splits())


@functools.cache
def connect() -> duckdb.DuckDBPyConnection:
    """Loads the extensions from their packages, so that DuckDB has nothing to download."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ("avro", "httpfs", "iceberg"):
        package = Path(str(importlib.import_module(f"duckdb_extension_{name}").__file__)).parent
        connection.load_extension(str(next(package.rglob("*.duckdb_extension"))))
    connection.execute("SET TimeZone = 'UTC'")
    if endpoint := os.environ.get("AWS_ENDPOINT_URL"):
        connection.execute(
            "CREATE SECRET (TYPE s3, KEY_ID ?, SECRET ?, ENDPOINT ?, URL_STYLE 'path', USE_SSL false)",
            [os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"], endpoint.removeprefix("http://")],
        )
    return connection


def query(sql: str, parameter: object) -> pyarrow.Table:
    return connect().execute(sql, [parameter]).to_arrow_table()


def read_pyiceberg(folder: str, condition: list[str], counting: bool) -> pyarrow.Table:
    table = StaticTable.from_metadata(folder)
    where: expressions.BooleanExpression = expressions.AlwaysTrue()
    if condition:
        column, operator, text = condition
        kind = str(table.schema().find_type(column))
        if kind.startswith("timestamp"):
            text = text.replace(" ", "T") + ("+00:00" if kind.endswith("tz") else "")
        value = float(text) if kind in ("float", "double") else text
        if kind == "float":
            value = struct.unpack("f", struct.pack("f", value))[0]
        compare: Any = {"=": expressions.EqualTo, "<": expressions.LessThan, ">=": expressions.GreaterThanOrEqual}
        compare["null"] = lambda column, _: expressions.IsNull(term=column)
        where = compare[operator](column, value)
        if operator != "null":  # The manual's workaround for a bug in pyiceberg's filters on widened columns.
            where = expressions.And(where, expressions.NotNull(term=expressions.Reference(column)))
    return table.scan(where, selected_fields=(condition[0] if counting else "*",)).to_arrow()


def read(reader: str, warehouse: str, name: str, rest: list[str]) -> pyarrow.Table:
    folder = f"{warehouse}/default.db/{name}"
    counting = reader.endswith("-count")
    if reader == "pypaimon":
        return read_pypaimon(CatalogFactory.create({"warehouse": warehouse}).get_table(f"default.{name}"), rest)
    if reader == "duckdb":
        live = "FROM read_parquet(?, hive_partitioning = false) WHERE _VALUE_KIND = 0"
        return query(live, rest) if rest else pyarrow.table({})
    if not Path(folder, "metadata").exists():
        folder = f"{warehouse}/iceberg/default/{name}"
    if reader.startswith("pyiceberg"):
        return read_pyiceberg(folder, rest, counting)
    if os.environ.get("WAREHOUSE", "").startswith("s3://"):  # The local copy then only supplies the types.
        folder = os.environ["WAREHOUSE"] + folder.removeprefix(warehouse)
    return query(f"SELECT {1 if counting else '*'} FROM iceberg_scan(?) WHERE {rest[0] if rest else 'TRUE'}", folder)


def answer(reader: str, warehouse: str, name: str, *rest: str) -> None:
    schemas = Path(warehouse, "default.db", name, "schema")
    row_type = json.loads((schemas / f"schema-{len(list(schemas.glob('schema-*'))) - 1}").read_bytes())
    rows = read(reader, warehouse, name, list(rest))
    if reader.endswith("-count"):
        print(json.dumps({"n": len(rows)}))
        return
    for row in rows.to_pylist():
        print(json.dumps(to_json(row, row_type)))


def main() -> None:
    for line in sys.stdin:
        request = line.rstrip("\n").split("\t")
        try:
            if request[0] == "run":
                with mock.patch("duckdb.sql", connect().sql):
                    runpy.run_path(request[1])
            else:
                answer(*request)
        except Exception as error:  # noqa: BLE001
            print(json.dumps({"error": repr(error)}, separators=(",", ":")))
        print('{"end":true}', flush=True)


if __name__ == "__main__":
    main()
