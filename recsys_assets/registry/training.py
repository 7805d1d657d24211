"""A training as an MLflow run that can be watched while it goes on."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from mlflow.exceptions import MlflowException

from recsys_assets.home import Home
from recsys_assets.registry.models import Registry
from recsys_assets.registry.runs import PIPELINE_RUN, curve_points, log, log_dataset, running
from recsys_assets.training.loop import Curve, reporting_epochs

_log = logging.getLogger(__name__)


@contextmanager
def tracked(
    home: Home, name: str, *, loop: str, dataset: str, params: Mapping[str, Any], pipeline_run: str
) -> Iterator[Callable[[Curve], None]]:
    """Log the block as the run `name`, with each epoch of the training loop called `loop` as it ends.

    It yields a function to give the final curve to, which adds the epochs that ran in another process or outside the
    loop. `dataset` is the asset that is trained on. Names that clash on the server are refused before the block.
    """
    registry = Registry(home)
    registry.check_names()
    client, run_id = registry.client, registry.start_run(name, {PIPELINE_RUN: pipeline_run})
    logged, is_reachable = 0, True

    @contextmanager
    def surviving() -> Iterator[None]:
        """Hours of training are worth more than their record."""
        nonlocal is_reachable
        try:
            yield
        except MlflowException as error:
            is_reachable = False
            _log.warning("MLflow has stopped recording %s: %s", name, error.error_code)

    def log_curve(curve: Curve) -> None:
        nonlocal logged
        if is_reachable and len(curve) > logged:
            with surviving():
                log(client, run_id, {}, curve_points(curve, skip=logged))
            logged = len(curve)

    with ExitStack() as stack:
        stack.enter_context(running(client, run_id))
        log(client, run_id, params, [])
        log_dataset(client, run_id, home, dataset)
        with reporting_epochs(loop, log_curve):
            yield log_curve
        with surviving():
            stack.close()
