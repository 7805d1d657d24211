"""Starting Ray or joining it, and what each worker gets of it."""

import importlib.util
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest import mock

from recsys_assets.errors import RecsysError
from recsys_assets.settings.ray import RaySettings

_WAY_OUT = "or set ray.workers to 0"
_PATIENCE = 5  # seconds; Ray itself would try for minutes


@dataclass(frozen=True)
class Crew:
    workers: int
    cpus: int  # for each worker
    gpus: int  # for each worker
    restarts: int

    @property
    def device(self) -> str:
        """Ray shows a worker only its own GPU."""
        return "cuda" if self.gpus else "cpu"


def check_ray(settings: RaySettings) -> None:
    """Fail at once if Ray is asked for and can't be had."""
    if settings.workers and not importlib.util.find_spec("ray"):
        raise RecsysError(f'ray.workers needs Ray. Install the extra with `pip install ".[ray]"`, {_WAY_OUT}.')
    if settings.workers and settings.address:
        host, _, port = settings.address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), _PATIENCE).close()
        except (OSError, OverflowError, UnicodeError) as error:
            raise _unreachable(settings, error) from error


@contextmanager
def connected(settings: RaySettings, device: str) -> Iterator[Crew]:
    """A program that has called `ray.init` itself keeps its connection."""
    check_ray(settings)
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            if threading.current_thread() is threading.main_thread():  # Ray takes this signal for itself
                stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            stack.callback(ray.shutdown)
            _join(settings)
        yield _crew(settings, device, [node["Resources"] for node in ray.nodes() if node["Alive"]])


@contextmanager
def kept_to_this_machine() -> Iterator[None]:
    """Ray nodes that start within this listen on loopback, and call nobody."""
    from ray._private import node, ray_constants

    switches = {
        "RAY_USAGE_STATS_ENABLED": "0",
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        "GLOO_SOCKET_IFNAME": (loopback := socket.if_indextoname(1)),
        "NCCL_SOCKET_IFNAME": loopback,
    }
    with (
        mock.patch.dict(os.environ, switches),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # it was read from the switch on import
        # Even with the dashboard and statistics off, this process asks clouds' metadata addresses where it runs.
        mock.patch.object(node.Node, "start_api_server"),
    ):
        yield


def _join(settings: RaySettings) -> None:
    import ray

    if not settings.address:
        with kept_to_this_machine():
            ray.init("local", include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
        return
    try:
        ray.init(settings.address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        raise _unreachable(settings, error) from error


def _unreachable(settings: RaySettings, error: Exception) -> RecsysError:
    return RecsysError(
        f"Can't join Ray at {settings.address}: {error}\nStart it, with this machine as one of its nodes. "
        f"Else correct ray.address, {_WAY_OUT}."
    )


def _crew(settings: RaySettings, device: str, nodes: list[dict[str, float]]) -> Crew:
    """Ray would wait for ever for what it doesn't have."""

    def room(cpus: int, gpus: int) -> float:
        return sum(min(node.get("CPU", 0) // cpus, node.get("GPU", 0) if gpus else settings.workers) for node in nodes)

    fewest = settings.cpus or 1
    gpus = int(room(fewest, 1) >= settings.workers if device == "auto" else device != "cpu")
    if (found := room(fewest, gpus)) < settings.workers:
        raise RecsysError(
            f"ray.workers is {settings.workers}, but Ray has room for {found:.0f} with {fewest} CPU and {gpus} GPU "
            "each. Lower ray.workers or ray.cpus, or add nodes."
        )
    most = settings.cpus or int(max(node.get("CPU", 0) for node in nodes))
    cpus = next(cpus for cpus in range(most, 0, -1) if room(cpus, gpus) >= settings.workers)
    return Crew(settings.workers, cpus, gpus, settings.restarts)
