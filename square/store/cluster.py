"""Embeds on a Ray cluster: each worker runs `encode_files` with the encoder that this machine would use."""

import io
import json
import logging
import os
import socket
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import astuple
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import numpy as np
from more_itertools import chunked, spy

from square import encoders
from square.encoders.base import Encoder, EncoderInfo
from square.errors import SquareError, first_line
from square.item import Item, View
from square.store.local import Batch, TransientFailure, encode_files, successes
from square.system.cache import MARKER, cache_dir
from square.system.hub import pinned
from square.system.progress import log, plural

# One task is this many of the encoder's batches, so that a worker decodes while it computes.
BATCHES = 4
# Files are listed and hashed one wave at a time, of so many tasks for each worker.
WAVE = 500
CONNECT_SECONDS = 5


class Cluster:
    """A `Compute`. `address` is the HOST:PORT of a cluster that this machine belongs to, or `local`."""

    def __init__(self, address: str, cache: Path, workers: int | None = None) -> None:
        if not find_spec("ray"):
            raise SquareError("--ray needs Ray Data: pip install 'square-cir[ray]'")
        if workers is not None and workers < 1:
            raise SquareError(f"--workers must be at least 1, not {workers}")
        self.address, self.cache, self.workers = address, cache, workers
        self._loopback = address == "local" or _head_address(address) in ("127.0.0.1", "::1")

    def __call__(self, encoder: Encoder, items: Iterable[Item]) -> Iterator[Batch]:
        first, items = spy(items)
        if not first:
            return
        with self._session() as ray:
            resources = ray.cluster_resources()
            on_gpu = encoder.info.precision != "int8" and resources.get("GPU", 0) >= 1
            most_workers = int(resources.get("GPU" if on_gpu else "CPU", 0))
            if not most_workers:
                raise SquareError(f"the Ray cluster at {self.address} has no CPUs; add a worker node")
            workers = min(most_workers, self.workers or most_workers)
            log.info(f"Embedding on Ray, with {plural(workers, 'GPU worker' if on_gpu else 'worker')}.")
            tasks = map(_task, chunked(items, BATCHES * encoder.batch_size))
            for wave in chunked(tasks, WAVE * workers):
                size = min(workers, len(wave))
                results = ray.data.from_items(wave, override_num_blocks=len(wave)).map(
                    _Worker,
                    fn_constructor_args=(encoders.load_encoder, encoder.info, self.cache),
                    # With a least size of 1, the work starts even where others use part of the cluster.
                    compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=size, max_size=size),
                    num_cpus=max(1, int(resources["CPU"]) // most_workers),
                    num_gpus=1 if on_gpu else 0,
                )
                try:
                    for rows in results.iter_batches(batch_size=None, batch_format="pyarrow"):
                        yield from map(_batch, rows.to_pylist())
                except (ray.exceptions.RayError, ray.data.exceptions.ExecutionTimeoutError) as error:
                    raise SquareError(
                        f"the Ray workers failed: {_root_cause(error)}. Each needs this square installed; "
                        "the same command goes on from here"
                    ) from None

    @contextmanager
    def _session(self) -> Iterator[Any]:
        settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DATA_USAGE_DISABLED": "1"}
        settings["RAY_BACKEND_LOG_LEVEL"] = os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")
        if self._loopback:
            # Despite its name, it applies to Linux. Without it, Ray finds its address by routing to 8.8.8.8.
            settings["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        if self.address != "local":
            settings["RAY_NUM_REDIS_GET_RETRIES"] = "1"
        options: dict[str, Any] = {"address": self.address}
        with ExitStack() as stack:
            stack.enter_context(patch.dict(os.environ, settings))
            # Ray prints to stdout when a worker dies.
            stack.enter_context(redirect_stdout(sys.stderr))
            import ray
            import ray.data

            if ray.is_initialized():
                raise SquareError("this process is connected to Ray already; call ray.shutdown() first")
            # Ray reads the loopback setting when it is imported, which may have been earlier.
            stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", not self._loopback))
            if self.address == "local":
                # Even with the dashboard and usage reports off, Ray's API server asks the cloud's metadata
                # hosts where it runs, and no setting stops it. Ray Data does not need that server.
                stack.enter_context(patch("ray._private.node.Node.start_api_server"))
                # Finding a TPU would lead to those hosts too.
                options |= {"include_dashboard": False, "resources": {"TPU": 0}, "num_cpus": self.workers}
                options |= {"_node_ip_address": "127.0.0.1", "object_store_memory": 256 << 20}
            stack.callback(ray.shutdown)
            try:
                ray.init(**options, log_to_driver=False, logging_level=logging.CRITICAL)
            except Exception as error:  # Ray's errors share no other base class.
                fix = "run square on a machine of the cluster, with the cluster's version of Ray"
                if self.address == "local":
                    fix = "try again when the machine is less busy"
                raise SquareError(f"cannot use Ray at {self.address}: {_root_cause(error)}; {fix}") from None
            context = ray.data.DataContext.get_current()
            context.enable_progress_bars = context.print_on_execution_start = False
            # Its issue detectors would ask the API server.
            context.issue_detectors_config.detectors = []
            logging.getLogger("ray.data").setLevel(logging.CRITICAL)
            yield ray


class _Worker:
    def __init__(self, load: Callable[[str, str, Path], Encoder], info: EncoderInfo, cache: Path) -> None:
        self.load, self.info, self.cache = load, info, cache
        self.encoder: Encoder | None = None

    def __call__(self, task: dict[str, str]) -> dict[str, Any]:
        items = [
            Item(key, Path(path), View(crop and tuple(crop), pad, raw, box and tuple(box), time))
            for key, path, crop, pad, raw, box, time in json.loads(task["items"])
        ]
        report: dict[str, Any] = {"host": socket.gethostname(), "failure": None}
        batch: Batch = {}
        try:
            self.encoder = self.encoder or self._same_encoder()
            for part in encode_files(self.encoder, items):
                batch.update(part)
        except SquareError as error:
            report["failure"] = str(error)
        good = successes(batch)
        report["good"] = list(good)
        report["bad"] = {key: reason for key, reason in batch.items() if key not in good}
        report["transient"] = [key for key, reason in batch.items() if isinstance(reason, TransientFailure)]
        failed = [item.path for item in items if item.id not in good]
        report["unreadable"] = [str(path) for path in failed if not os.access(path, os.R_OK)]
        vectors = io.BytesIO()
        np.save(vectors, np.array(list(good.values()), np.float32))
        return {"report": json.dumps(report), "vectors": vectors.getvalue()}

    def _same_encoder(self) -> Encoder:
        info = self.info
        cache = self.cache if (self.cache / MARKER).exists() else cache_dir()
        encoder = self.load(pinned(info.name, info.revision), info.precision, cache)
        if encoder.info.key != info.key:
            raise SquareError(f"its {info.name} is not this machine's; install the same square and weights")
        return encoder


def _task(items: list[Item]) -> dict[str, str]:
    # As JSON, since Arrow refuses a name that is not UTF-8.
    rows = [[item.id, str(item.path.absolute()), *astuple(item.view)] for item in items]
    return {"items": json.dumps(rows)}


def _batch(result: dict[str, Any]) -> Batch:
    report = json.loads(result["report"])
    if report["failure"]:
        raise SquareError(f"the Ray worker on {report['host']} failed: {report['failure']}")
    # A file that only the worker cannot read must not be recorded as damaged.
    for path in report["unreadable"]:
        if os.access(path, os.R_OK):
            raise SquareError(
                f"the Ray worker on {report['host']} cannot read {path}; mount it there at the same path"
            )
    vectors = dict(zip(report["good"], np.load(io.BytesIO(result["vectors"])), strict=True))
    transient = {key: TransientFailure(report["bad"][key]) for key in report["transient"]}
    return report["bad"] | transient | vectors


def _head_address(address: str) -> str:
    """The IP address of the cluster's head. It fails quickly, where Ray would try for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port or "/" in address:
        raise SquareError(f"--ray takes local, or the HOST:PORT that `ray start` printed, not {address}")
    try:
        with socket.create_connection((host, port), CONNECT_SECONDS) as connection:
            # Ray's head speaks HTTP/2, and answers this greeting with its settings.
            connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
            if connection.recv(4, socket.MSG_WAITALL)[3:] != b"\4":
                raise ConnectionError("something else listens there")
            return str(connection.getpeername()[0])
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise SquareError(
            f"no Ray cluster answers at {address} ({reason}); check the address, or use --ray local"
        ) from None


def _root_cause(error: BaseException) -> str:
    cause = getattr(error, "cause", None)
    return _root_cause(cause) if isinstance(cause, BaseException) else first_line(error).rstrip(".")
