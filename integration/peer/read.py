"""Reads merger's tables with pypaimon and DuckDB, and prints their rows as merger's JSON lines.

Each line of standard input is a request, with tabs between its fields. Each answer ends with {"end":true}.

    pypaimon WAREHOUSE TABLE [COLUMN JSON]   the rows, or those whose column equals the value
    duckdb WAREHOUSE TABLE FILE...           the live rows of the Parquet files of a fully compacted table
"""

import base64
import datetime
import json
import math
import struct
import sys
from collections.abc import Iterable
from typing import Any

import duckdb
from pypaimon import CatalogFactory


def spell_time(moment: datetime.datetime | datetime.time, sql_type: str) -> str:
    digits = int(sql_type[sql_type.index("(") + 1])
    whole, fraction = moment.isoformat(timespec="microseconds").removesuffix("+00:00").split(".")
    fraction = (fraction + f"{getattr(moment, 'nanosecond', 0):03}")[:digits]
    return whole + ("." + fraction if digits else "") + ("Z" if "ZONE" in sql_type else "")


def spell_float(number: float, sql_type: str) -> float | str:
    if not math.isfinite(number):
        return json.dumps(number)
    if not sql_type.startswith("FLOAT"):
        return number
    shortest = (float(f"{number:.{digits}g}") for digits in range(1, 10))
    return next(n for n in shortest if abs(n) < 3.4028236e38 and struct.pack("f", n) == struct.pack("f", number))


def spell(value: Any, paimon_type: Any) -> Any:
    """Converts a value of a type from a schema file."""
    if value is None:
        return None
    if isinstance(paimon_type, dict):
        if "element" in paimon_type:
            return [spell(element, paimon_type["element"]) for element in value]
        if "fields" in paimon_type:
            return {field["name"]: spell(value[field["name"]], field["type"]) for field in paimon_type["fields"]}
        return {str(key): spell(entry, paimon_type["value"]) for key, entry in dict(value).items()}
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float):
        return spell_float(value, paimon_type)
    if isinstance(value, datetime.datetime | datetime.time):
        return spell_time(value, paimon_type)
    if paimon_type.startswith("DECIMAL"):
        return f"{value:f}"
    return value.isoformat() if isinstance(value, datetime.date) else value


def read_pypaimon(table: Any, condition: list[str]) -> Iterable[dict[str, Any]]:
    # pypaimon refuses merge options that it lacks. With deletion vectors there is nothing left to merge.
    if table.table_schema.options["deletion-vectors.enabled"] == "true":
        table = table.copy({"merge-engine": "deduplicate"})
    builder = table.new_read_builder()
    if condition:
        builder = builder.with_filter(builder.new_predicate_builder().equal(condition[0], json.loads(condition[1])))
    rows: list[dict[str, Any]] = builder.new_read().to_arrow(builder.new_scan().plan().splits()).to_pylist()
    return rows


def read_duckdb(files: list[str]) -> Iterable[dict[str, Any]]:
    if not files:
        return []
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'")
    query = "SELECT * FROM read_parquet(?, hive_partitioning = false) WHERE _VALUE_KIND = 0"
    rows: list[dict[str, Any]] = connection.execute(query, [files]).to_arrow_table().to_pylist()
    return rows


def main() -> None:
    for line in sys.stdin:
        reader, warehouse, name, *rest = line.rstrip("\n").split("\t")
        table = CatalogFactory.create({"warehouse": warehouse}).get_table(f"default.{name}")
        with open(f"{warehouse}/default.db/{name}/schema/schema-0", encoding="utf-8") as schema:
            row_type = json.load(schema)
        for row in read_pypaimon(table, rest) if reader == "pypaimon" else read_duckdb(rest):
            print(json.dumps(spell(row, row_type)))
        print('{"end":true}')


if __name__ == "__main__":
    main()
