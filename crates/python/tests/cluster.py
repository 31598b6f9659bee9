"""A standalone Spark cluster on 127.0.0.1: a master, and a worker that runs two executors."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

HOST = "127.0.0.1"
EXECUTORS = 2
# On tiny tables the time goes to compiling code, not to rows.
JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC"


def free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def wait_until(is_ready, what):
    deadline = time.monotonic() + 300
    while not is_ready():
        assert time.monotonic() < deadline, f"{what} did not start"
        time.sleep(0.2)


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


@contextmanager
def daemon(folder, name, *arguments):
    launcher = Path(pyspark.__file__).parent / "bin" / "spark-class"
    command = [launcher, f"org.apache.spark.deploy.{name.lower()}.{name}", "--host", HOST]
    command += ["--webui-port", "0", *map(str, arguments)]
    with (folder / f"{name}.log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
    try:
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def cluster_session(folder):
    os.environ.update(
        SPARK_HOME=str(Path(pyspark.__file__).parent),
        SPARK_LOCAL_IP=HOST,
        SPARK_LOCAL_DIRS=str(folder),
        SPARK_DAEMON_JAVA_OPTS=f"{JVM_OPTIONS} -Dspark.master.rest.enabled=false",
        PYSPARK_PYTHON=sys.executable,
        PYSPARK_DRIVER_PYTHON=sys.executable,
    )
    port = free_port()
    master = f"spark://{HOST}:{port}"
    settings = {
        "spark.master": master,
        "spark.driver.host": HOST,
        "spark.driver.extraJavaOptions": JVM_OPTIONS,
        "spark.executor.extraJavaOptions": JVM_OPTIONS,
        "spark.executor.cores": 1,
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": 3,
        "spark.sql.adaptive.coalescePartitions.enabled": False,
        "spark.sql.warehouse.dir": folder / "warehouse",
    }
    with ExitStack() as stack:
        stack.enter_context(daemon(folder, "Master", "--port", port))
        wait_until(lambda: is_listening(port), "the master")
        resources = ["--cores", EXECUTORS, "--memory", "2g", "--work-dir", folder / "work"]
        stack.enter_context(daemon(folder, "Worker", *resources, master))
        spark = SparkSession.Builder().config(map=settings).getOrCreate()
        stack.callback(spark.stop)
        spark.sparkContext.setLogLevel("OFF")
        tracker = spark.sparkContext._jsc.sc().statusTracker()
        # The driver counts as one.
        wait_until(lambda: len(tracker.getExecutorInfos()) > EXECUTORS, "an executor")
        yield spark
