"""What `test_external.py` runs: python -m clickhouse.scenes NAME PROGRAM"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import Request, urlopen

from clickhouse import answers
from clickhouse.test_contract import call, fill
from clickhouse.version_1 import without_replication
from support import span, write

import afterlog
from afterlog.index.clickhouse import schema
from afterlog.index.sql_views import VIEWS

CLUSTER = """<clickhouse>
  <tcp_port>9000</tcp_port>
  <interserver_http_host>127.0.0.1</interserver_http_host>
  <zookeeper><node><host>127.0.0.1</host><port>2181</port></node></zookeeper>
  <macros><shard>1</shard><replica>one</replica></macros>
  <remote_servers><team><shard><internal_replication>true</internal_replication>
    <replica><host>127.0.0.1</host><port>9000</port></replica>
  </shard></team></remote_servers>
</clickhouse>"""


@contextmanager
def serving(port, question, answer, *command):
    """A server, from when it gives this answer."""
    with subprocess.Popen(command, start_new_session=True) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as probe:
                    probe.sendall(question)
                    if answer in probe.makefile("rb").read():
                        break
                time.sleep(0.2)
            yield
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def mlflow(store, program):
    os.environ.update(
        DO_NOT_TRACK="1",
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_MODEL_CATALOG_URI="",
        MLFLOW_WORKERS="1",
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        OTEL_EXPORTER_OTLP_HEADERS="x-mlflow-experiment-id=0",
    )
    places = ["--backend-store-uri=sqlite:///mlflow.db", "--artifacts-destination=files"]
    health = b"GET /health HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n", b"200 OK"
    with serving(5000, *health, program, "server", "--host=127.0.0.1", "--port=5000", *places):
        pushed = store.push("http://127.0.0.1:5000")
        assert (pushed.runs, pushed.rejected) == (3, 0), pushed
        is_in_mlflow(store.run("1"))
        write(store.path, span(1, "exported", 0, 5, run=4), call(2, 1, 100, run=4))
        headers = {"content-type": "application/json", "x-mlflow-experiment-id": "0"}
        exported = b"".join(store.export("4", format="otlp"))
        urlopen(Request("http://127.0.0.1:5000/v1/traces", exported, headers)).close()
        is_in_mlflow(store.run("4"))


def is_in_mlflow(run):
    with urlopen(f"http://127.0.0.1:5000/api/3.0/mlflow/traces/get?trace_id=tr-{run.id}") as got:
        trace = json.load(got)["trace"]
    assert len(trace["spans"]) == run.spans
    used = json.loads(trace["trace_info"]["trace_metadata"]["mlflow.trace.tokenUsage"])
    assert (used["input_tokens"], used["output_tokens"]) == (run.tokens.input, run.tokens.output)


def cluster(store, jar):
    """The embedded engine cannot listen: it is a cluster of one shard, and has no `ON CLUSTER`.

    Its replicas stay read-only too, so they are only created, and plain tables take the rows.
    """
    import chdb

    Path("zoo.cfg").write_text(
        "tickTime=2000\ndataDir=zoo\nclientPortAddress=127.0.0.1\nclientPort=2181"
    )
    Path("config.xml").write_text(CLUSTER)
    java = ["java", "-Dzookeeper.admin.enableServer=false", "-cp", jar]
    main = "org.apache.zookeeper.server.ZooKeeperServerMain"
    with serving(2181, b"srvr", b"Mode: standalone", *java, main, "zoo.cfg"):
        engine = chdb.connect(f"{os.getcwd()}/engine?config-file=config.xml")
        for statement in schema.statements("replicated", "team"):
            engine.query(statement.replace(" ON CLUSTER 'team'", ""))
        for statement in schema.statements("afterlog", "team"):
            engine.query(without_replication(statement))
        store.push("chdb://engine", patience=0)
        with afterlog.Store("chdb://engine") as team:
            assert answers.totals(team) == answers.totals(store)
            assert answers.of_every_run(team) == answers.of_every_run(store)
            assert list(team.events(source="*")) == list(store.events(source="*"))
            assert team.search("message-5") == store.search("message-5")
            assert next(team.watch()).runs == []
            for run in "123":
                assert answers.of_run(team, run) == answers.of_run(store, run)
            for name in VIEWS:
                assert answers.view(team, name) == answers.view(store, name)
        assert int(engine.query("SELECT count() FROM system.replicas").data()) == len(schema.TABLES)
        engine.close()


if __name__ == "__main__":
    with afterlog.Store() as local:
        fill(local.path)
        {"mlflow": mlflow, "cluster": cluster}[sys.argv[1]](local, sys.argv[2])
