"""The Spark session of a command, and Spark's failures as one line."""

import logging
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rxtrading.core import errors
from rxtrading.core.errors import RxTradingError, ServiceError
from rxtrading.core.streams.scope import log


@contextmanager
def session_on(master: str) -> Iterator[Any]:
    """Yield this process's session on that master, or else start one for the block."""
    from pyspark.sql import SparkSession

    active = SparkSession.getActiveSession()
    if active and active.sparkContext.master == master:
        yield active
    else:
        with start_session(master) as session:
            yield session


def start_session(master: str) -> Any:
    """Start a session that is quiet unless we log at `info`. A local one stays on loopback."""
    from pyspark import SparkConf, SparkContext
    from pyspark.java_gateway import launch_gateway
    from pyspark.sql import SparkSession

    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise ServiceError("Spark needs Java 17 or later: install it, or set JAVA_HOME")
    verbose, local = log.isEnabledFor(logging.INFO), master.startswith("local")
    settings = {
        "spark.master": master,
        "spark.app.name": "rxtrading",
        "spark.log.level": "WARN" if verbose else "OFF",
        "spark.ui.showConsoleProgress": "false",
    }
    if local:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        settings["spark.ui.enabled"] = "false"
    warnings.filterwarnings("ignore", module="pyspark")
    logging.getLogger("py4j").setLevel(logging.CRITICAL)  # it logs errors that it also raises
    on_interrupt = signal.getsignal(signal.SIGINT)
    with tempfile.TemporaryFile("a+", errors="replace") as java_output:
        try:
            # Standard output is for rows, and Java prints a banner even when its log is off.
            streams = dict.fromkeys(("stdout", "stderr"), 2 if verbose else java_output)
            gateway = launch_gateway(SparkConf(False).setAll(settings.items()), streams)
            context = SparkContext(gateway=gateway)
            session = SparkSession(context)
        except Exception as error:
            java_output.seek(0)
            java_exited = "JAVA_GATEWAY_EXITED" in str(error)
            cause = (java_exited and java_output.read()) or error
            raise translate_error(cause, f"cannot start Spark on {master}") from error
        finally:
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGINT, on_interrupt)  # pyspark installs its own
    # Each partition has a state store to load and commit, so Spark's 200 are too many for one
    # machine. A cluster's size is not known yet: its executors are still to register.
    if local and not context.getConf().contains("spark.sql.shuffle.partitions"):
        session.conf.set("spark.sql.shuffle.partitions", context.defaultParallelism)
    return session


def translate_error(error: Exception | str, what: str) -> RxTradingError:
    """Return our own error if an executor raised one, or else one for the innermost cause."""
    text = str(error)
    log.info("%s", text)
    if ours := re.findall(rf"^{re.escape(errors.__name__)}\.(\w+): (.*)", text, re.MULTILINE):
        kind, message = ours[-1]
        found: RxTradingError = getattr(errors, kind)(message)
        return found
    if "stopped SparkContext" in text:  # Spark gives its reason only in its log
        text = "Spark stopped, as it does when the master does not answer"
    causes = re.findall(r"(?:Error|Exception): (.+)", text) or [text.partition("\n")[0]]
    return ServiceError(f"{what}: {causes[-1][:300]} (log_level='info' shows more)")
