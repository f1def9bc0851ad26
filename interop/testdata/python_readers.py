"""Sums the columns b, d and e of a table with PyIceberg and with iceberg-rust. Argument: its metadata file."""
import sys

import pyarrow as pa
from datafusion import SessionContext
from pyiceberg.table import StaticTable
from pyiceberg_core.datafusion import IcebergDataFusionTable

COLUMNS = ("b", "d", "e")


def report(reader: str, rows: pa.Table) -> None:
    print(reader, *(sum(rows[name].to_pylist()) for name in COLUMNS), sep="|")


report("PyIceberg", StaticTable.from_metadata(sys.argv[1]).scan(selected_fields=COLUMNS).to_arrow())
session = SessionContext()
session.register_table("t", IcebergDataFusionTable(identifier=("db", "t"), metadata_location=sys.argv[1], file_io_properties={}))
report("iceberg-rust", session.sql(f"SELECT {', '.join(COLUMNS)} FROM t").to_arrow_table())
