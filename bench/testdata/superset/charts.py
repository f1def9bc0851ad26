"""Runs the charts of a JSON file through Superset's own query engine, once for each run that is asked for.

Usage: charts.py CHARTS SCHEMA OUTPUT RUNS, where RUNS is a JSON list of {"trino": "HOST:PORT", "values": {...}}.
A run's values fill the $names in the charts. OUTPUT gets each run's charts, with their rows and seconds.
"""

import importlib
import json
import string
import sys
import time
from pathlib import Path
from typing import Any


def load(path: str) -> Any:
    """Superset's modules can be imported only once its application exists, and carry no types."""
    module, name = path.split(":")
    return getattr(importlib.import_module(module), name)


def add_datasets(session: Any, number: int, address: str, schema: str, queries: dict[str, str]) -> dict[str, int]:
    """Connects a database, and has Superset find the columns of each dataset. An empty query means a physical one."""
    database = load("superset.models.core:Database")(database_name=f"run {number}")
    database.set_sqlalchemy_uri(f"trino://superset@{address}/iceberg")
    ids = {}
    for name, sql in queries.items():
        dataset = load("superset.connectors.sqla.models:SqlaTable")(
            table_name=name, schema=schema, catalog="iceberg", database=database, sql=sql or None
        )
        session.add(dataset)
        session.flush()
        dataset.fetch_metadata()
        session.commit()
        ids[name] = dataset.id
    return ids


def run_chart(dataset: int, query: dict[str, Any]) -> dict[str, Any]:
    """Does what POST /api/v1/chart/data does."""
    request = {"datasource": {"id": dataset, "type": "table"}, "force": True, "queries": [query]}
    start = time.perf_counter()
    context = load("superset.charts.schemas:ChartDataQueryContextSchema")().load(request)
    result = load("superset.commands.chart.data.get_data_command:ChartDataCommand")(context).run()["queries"][0]
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "rows": sorted(json.dumps(row, default=str) for row in result["data"])}


def main(charts: str, schema: str, output: str, runs: str) -> None:
    app = load("superset.app:create_app")()
    results = []
    with app.test_request_context():
        db, security = load("superset:db"), load("superset:security_manager")
        load("flask_appbuilder:Model").metadata.create_all(db.engine)
        role = security.add_role("Admin")
        user = security.find_user("superset") or security.add_user("superset", "A", "B", "a@example.com", role, "x")
        with load("superset.utils.core:override_user")(user):
            for run in json.loads(runs):
                dashboard = json.loads(string.Template(Path(charts).read_text()).safe_substitute(run["values"]))
                ids = add_datasets(db.session, time.time_ns(), run["trino"], schema, dashboard["datasets"])
                results.append({c["name"]: run_chart(ids[c["dataset"]], c["query"]) for c in dashboard["charts"]})
    Path(output).write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
