"""Many machines: state files, Dask and object stores, all on loopback."""

import gc
import os
import shutil
import subprocess
import sys
import threading
import time

import dask
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster

import fastmetrics as fm
from fastmetrics.engine.cluster import Cluster
from fastmetrics.io.files import InputFile
from fastmetrics.nightly.runner import _fingerprint
from fastmetrics.tasks import TASKS
from tests.test_laws import CASES, assert_same, case, stored  # noqa: F401

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings(
        "ignore::ResourceWarning", "ignore::UserWarning:distributed", "ignore::DeprecationWarning"
    ),
]


class Workers:
    """Processes of our own. Dask's nannies do not always restart a killed one."""

    def __init__(self, client):
        self._client, self.processes = client, []

    def ready(self, count=3):
        """Whatever an earlier test left: one that is dead or on its way out is replaced."""
        command = [sys.executable, "-m", "distributed.cli.dask_worker", self._client.scheduler.address]
        command += ["--no-nanny", "--no-dashboard", "--nthreads=1", "--host=127.0.0.1"]
        environment = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s"}  # for a killed peer
        deadline = time.monotonic() + 180
        while len(self._client.nthreads()) < count:
            assert time.monotonic() < deadline
            self.processes = [process for process in self.processes if process.poll() is None]
            if len(self.processes) < count:
                self.processes.append(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
            time.sleep(0.02)

    def kill(self, address, pid):
        [process] = [process for process in self.processes if process.pid == pid]
        process.kill()
        process.wait()
        while address in self._client.nthreads():
            time.sleep(0.01)


@pytest.fixture(scope="module")
def cluster():
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "3s"}),
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, silence_logs=50) as local,
        Client(local) as client,
    ):
        workers = Workers(client)
        try:
            yield client, workers
        finally:
            for process in workers.processes:
                process.kill()
                process.wait()
        gc.collect()  # a traceback may still hold an evaluator, and that its connection


@pytest.fixture
def client(cluster):
    client, workers = cluster
    workers.ready()
    return client


def test_a_cluster_that_loses_a_worker_gives_the_same(case, client, cluster, tmp_path):  # noqa: F811
    inputs, done = stored(case, tmp_path), threading.Event()
    pids, killed = client.run(os.getpid), []

    def kill_a_busy_worker():
        while not done.is_set() and not killed:
            killed.extend([worker for worker, tasks in client.processing().items() if tasks and worker in pids][:1])
            time.sleep(0.001)
        for worker in killed:
            cluster[1].kill(worker, pids[worker])

    (killer := threading.Thread(target=kill_a_busy_worker)).start()
    try:
        report = TASKS[case.task].run(*inputs, **case.options, cluster=client)
    finally:
        done.set()
        killer.join()
    assert killed
    assert_same(report, case.whole())


def test_a_cluster_that_may_grow_gets_enough_tasks(tmp_path):
    own = CASES["identification-ties"]
    settings = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "processes": False}
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, **settings) as local,
        Client(local, set_as_default=False) as growing,
    ):
        assert Cluster(growing).slots == 64
        local.scale(1)
        growing.wait_for_workers(1)
        assert Cluster(growing).slots == 1
        local.adapt(minimum=1, maximum=3, interval="20ms", target_duration="1ms", wait_count=10**6)
        assert_same(fm.evaluate_identification(*stored(own, tmp_path), **own.options, cluster=growing), own.whole())
        assert len(local.plan) == 3


def test_azure_keeps_its_container_and_hides_its_password():
    names = ["abfss://one@account.dfs.core.windows.net/a.csv", "abfss://two:secret@account.dfs.core.windows.net/a.csv"]
    assert [InputFile(name).real_location for name in names] == [name.replace(":secret", "") for name in names]
    assert [InputFile(name)._in_store()[1] for name in names[:1]] == ["one/a.csv"]  # which asks no host


def test_nearest_and_close_pairs(client, tmp_path):
    own = CASES["identification-ties"]
    own = own._replace(rows=own.rows | {"id": np.arange(own.size) * 3})
    inputs = stored(own, tmp_path)
    assert fm.nearest(*inputs, k=400, cluster=client) == fm.nearest(own.rows, *own.fixed, k=400)
    assert fm.close_pairs(inputs[0], threshold=0.9, cluster=client) == fm.close_pairs(own.rows, threshold=0.9)


@pytest.mark.parametrize("name", ["voc", "masks", "activitynet", "proposals"])
def test_predictions_stay_on_the_workers_and_are_matched_there(name, client, tmp_path, monkeypatch):
    own = CASES[name]
    expected, evaluator = own.whole(), own.new(cluster=client)
    monkeypatch.setattr("fastmetrics.matching.evaluator._ROWS_PER_TASK", 100)
    monkeypatch.setattr("fastmetrics.matching.evaluator.MatchingEvaluator._prepared", None)
    monkeypatch.setattr("fastmetrics.matching.state.RemotePredictions.runs", None)
    assert_same(evaluator.update(stored(own, tmp_path)[-1]).compute(), expected)


def test_predictions_on_workers_save_and_merge(client, tmp_path):
    own = CASES["voc"]
    folder = stored(own, tmp_path)[-1]
    first = own.new(cluster=client.scheduler.address, shard=0).update(folder / "0.parquet")
    rest = own.new(shard=1).update(folder / "[12].parquet")
    assert_same(fm.load_state(first.to_bytes()).merge(rest).compute(), own.whole())
    assert_same(own.new().merge(rest).merge(first).compute(), own.whole())
    assert_same(own.new(cluster=client).merge(rest).merge(first).compute(), own.whole())


def test_a_file_that_changes_is_not_read_again(client, tmp_path):
    own = CASES["all-pairs"]
    evaluator = own.new(cluster=client).update(stored(own, tmp_path)[-1])
    os.replace(shutil.copy(tmp_path / "0.parquet", tmp_path / "copy"), tmp_path / "1.parquet")
    with pytest.raises(fm.InputError, match="1.parquet changed"):
        evaluator.compute()


def test_a_connection_of_our_own_is_closed(client, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(
        "distributed.Client", lambda *args, **options: opened.append(Client(*args, **options)) or opened[-1]
    )
    fm.evaluate_detection(*stored(CASES["coco"], tmp_path), **CASES["coco"].options, cluster=client.scheduler.address)
    assert [own.status for own in opened] == ["closed"]
    with pytest.raises(fm.InputError, match="no column 'label'"):
        fm.evaluate_classification(tmp_path, cluster=client.scheduler.address)
    for _ in range(100):  # the client lets go on a thread of its own
        gc.collect()
        if opened[1].status == "closed":
            break
        time.sleep(0.05)
    assert opened[1].status == "closed"


def test_a_closed_client_is_named(client, tmp_path):
    with Client(client.scheduler.address, set_as_default=False) as other:
        evaluator = CASES["coco"].new(cluster=other).update(stored(CASES["coco"], tmp_path)[-1])
    with pytest.raises(fm.InputError, match="client is closed"):
        evaluator.compute()


def test_an_address_and_bad_input(client, cli, tmp_path):
    address = f"--cluster={client.scheduler.address}"
    for i, scores in enumerate([[0.1, 0.9], [0.3, 0.2]]):
        pq.write_table(pa.table({"label": [0, 1], "score": scores}), tmp_path / f"{i}.parquet")
    assert cli("classification", tmp_path, address, "--json")["metrics"]["auc"] == 0.75
    pq.write_table(pa.table({"label": [0, 1], "score": [1, np.nan]}), tmp_path / "2.parquet")
    assert "2.parquet, row 1" in cli("classification", tmp_path, address, code=3)
    with pytest.raises(fm.OptionError, match="must be files"):
        fm.evaluate_classification({"label": [0], "score": [1]}, cluster=client)


def test_an_array_of_jobs(cli, tmp_path):
    (tmp_path / "probes.csv").write_text("identity,embedding\na,1 0\n")
    for shard, rows in enumerate(["b,1 0.1", "a,1 0.2", "c,0 1"]):  # only one shard has a mate
        (tmp_path / "part.csv").write_text(f"identity,embedding\n{rows}\n")
        cli(
            "identification",
            tmp_path / "part.csv",
            tmp_path / "probes.csv",
            f"--shard={shard}",
            f"--save-state={tmp_path}/{9 - shard}.state",
        )
    report = cli("merge", f"{tmp_path}/*.state", "--json", f"--save-state={tmp_path}/all")
    assert (report["metrics"]["rank@1"], report["metrics"]["rank@5"], report["counts"]["gallery"]) == (0, 1, 3)
    assert "9.state: Cannot merge shard 0 twice" in cli("merge", tmp_path / "all", tmp_path / "9.state", code=3)


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")  # nothing but loopback may be asked
    from moto.server import ThreadedMotoServer
    from pyarrow.fs import FileSystem

    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    query = f"?scheme=http&endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}"
    query += "&region=us-east-1&allow_bucket_creation=true"
    system, _ = FileSystem.from_uri(f"s3://key:secret@bucket{query}")
    system.create_dir("bucket")
    yield system, lambda path: f"s3://key:secret@bucket/{path}{query}"
    server.stop()


def test_an_object_store(bucket, tmp_path):
    system, uri = bucket
    pq.write_table(pa.table({"label": [0, 1], "score": [0.1, 0.9]}), "bucket/rows/a.parquet", filesystem=system)
    np.savez(tmp_path / "c.npz", label=[0], score=[0.0])
    for name, content in {
        "b.csv.gz": b"label,score\n0,0.3\n1,0.2\n",
        "c.npz": (tmp_path / "c.npz").read_bytes(),
        "_SUCCESS": b"",
    }.items():
        with system.open_output_stream(f"bucket/rows/{name}") as file:
            file.write(content)
    assert [fm.evaluate_classification(uri(path))["rows"] for path in ("rows", "rows/*.gz", "rows/a.parquet")] == [
        5,
        2,
        2,
    ]
    assert fm.evaluate_classification(uri("rows/"))["auc"] == 5 / 6
    with pytest.raises(fm.InputError, match="^s3://bucket/absent.csv does not exist"):
        fm.evaluate_classification(uri("absent.csv"))


def test_a_remote_files_time_counts_in_a_runs_digest(bucket):
    system, uri = bucket

    def written(content):
        with system.open_output_stream("bucket/a.csv") as file:
            file.write(content)
        return _fingerprint(uri("a.csv"))

    first = written(b"0")
    time.sleep(1.1)  # the store's times are whole seconds
    second = written(b"1")
    assert (first["bytes"], first["digest"] == second["digest"]) == (second["bytes"], False)
