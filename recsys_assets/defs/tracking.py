"""Showing a step's training in MLflow while it runs."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from recsys_assets.defs.project import Project
from recsys_assets.training.loop import Curve


class Trained(Protocol):
    @property
    def curve(self) -> Curve: ...


Model = TypeVar("Model", bound=Trained)


def tracked_fit(project: Project, fit: Callable[[], Model], *, section: str, dataset: str) -> Model:
    """Call `fit` in an MLflow run that is named after the running asset.

    `section` holds the training's settings, and is the name that it gives the loop. `dataset` is the asset it reads.
    """
    from recsys_assets.registry.training import tracked  # MLflow takes seconds to import

    settings = project.settings.flat()
    params = {name: value for name, value in settings.items() if name.partition(".")[0] in (section, "seed")}
    name, run_id = project.asset, project.run_id
    with tracked(project.home, name, loop=section, dataset=dataset, params=params, pipeline_run=run_id) as log_curve:
        model = fit()
        log_curve(model.curve)
    return model
