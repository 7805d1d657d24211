"""Ray Train: every worker runs the same fit, and the loop within it shares the steps."""

import socket
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

import ray
from ray.train import TrainingFailedError, collective
from ray.train.v2.api.config import FailureConfig, RunConfig, ScalingConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from torch import distributed

from recsys_assets import storage
from recsys_assets.distributed.connection import Crew
from recsys_assets.distributed.exchange import Exchange, Stored, unpacked
from recsys_assets.errors import RecsysError
from recsys_assets.training.device import computing_on
from recsys_assets.training.peers import together

Model = TypeVar("Model")


class _Trainer(DataParallelTrainer):
    def _register_sigint_handler(self, controller: object) -> None:
        """Ray's would make Ctrl-C exit with 0, for the rest of the process."""


def fit_on(crew: Crew, exchange: Exchange, name: str, fit: partial[Model]) -> Model:
    """If a worker is lost, Ray starts all of them again, and they train from the beginning."""
    trainer = _Trainer(
        partial(_work, crew, exchange, name, exchange.packed(fit)),
        scaling_config=ScalingConfig(
            num_workers=crew.workers, use_gpu=bool(crew.gpus), resources_per_worker={"CPU": crew.cpus}
        ),
        run_config=RunConfig(  # type: ignore[arg-type]
            name="train",
            storage_path=str(exchange.folder),
            failure_config=FailureConfig(max_failures=crew.restarts, controller_failure_limit=crew.restarts),
        ),
    )
    try:
        outcome: Any = trainer.fit()  # Ray's annotation names its older `Result`
    except TrainingFailedError as error:
        raise RecsysError(
            f"Training the {name} model on Ray failed, and ray.restarts ({crew.restarts}) is used up. {error}"
        ) from error
    if isinstance(outcome.return_value, RecsysError):
        raise outcome.return_value
    return outcome.return_value.load()


def _work(crew: Crew, exchange: Exchange, name: str, fit: partial[Model]) -> Stored | RecsysError | None:
    """A mistake is returned and not raised, since Ray would try again. Only the first worker's answer is read."""
    mistake = exchange.folder / "mistake.txt"
    rank = _join_group(crew)
    try:
        with computing_on(crew.device), together(name):
            model = unpacked(fit)()
    except RecsysError as error:
        storage.write_text(mistake, str(error))
        return error
    except RuntimeError:  # what torch raises when another has left the group
        if mistake.exists():
            return RecsysError(mistake.read_text(encoding="utf-8"))
        raise
    finally:
        distributed.destroy_process_group()
    if rank:
        return None
    storage.remove(result := exchange.folder / "result")
    storage.save(model, result)
    return Stored(type(model), result)


def _join_group(crew: Crew) -> int:
    """Ray's own torch back end would listen on every interface. This listens only where the node does."""
    rank, host = ray.train.get_context().get_world_rank(), ray.util.get_node_ip_address()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with closing(socket.create_server((host, 0), family=family)) as listener:
        host, port = collective.broadcast_from_rank_zero((host, listener.getsockname()[1]))
        given = None if rank else listener.detach()
    store = distributed.TCPStore(host, port, crew.workers, is_master=not rank, master_listen_fd=given)
    backend = "cpu:gloo,cuda:nccl" if crew.gpus else "gloo"
    distributed.init_process_group(backend, store=store, rank=rank, world_size=crew.workers)
    return rank
