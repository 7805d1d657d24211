"""The page to decide from."""

import functools
from typing import Any

import dagster as dg

from recsys_assets.defs.metadata import picture
from recsys_assets.defs.project import Project, Warehouse
from recsys_assets.defs.versions import Compute, unless_current
from recsys_assets.evaluation.backtest import Evaluation
from recsys_assets.evaluation.served import read_served
from recsys_assets.recommender.api import Recommender
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.recommender.model import Model
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.reports.arms import Comparison
from recsys_assets.reports.interests import read_history
from recsys_assets.reports.page import GRAPHML, PAGE, Report, make_report
from recsys_assets.reports.verdict import Release, findings


def _release(project: Project) -> Release:
    champion = project.home.require("champion")
    return Release(champion.facts["latest"], int(champion.version), champion.facts["gate"], champion.facts["reason"])


def _restoring_files(compute: Compute) -> Compute:
    """Someone may have deleted the files of a report that is reused."""

    @functools.wraps(compute)
    def run(**inputs: Any) -> dg.Output:
        output = compute(**inputs)
        output.value.write(inputs["project"].home.reports)
        return output

    return run


# Last of all steps, so that the lists don't wait for it.
@dg.asset(
    group_name="quality",
    kinds={"mlflow"},
    deps=["champion", "cluster_stability", "served_quality"],
    op_tags={"dagster/priority": -1},
)
@_restoring_files
@unless_current("report", _release)
def report(
    evaluation: Evaluation,
    ab_test: Comparison,
    final_ranker: Model,
    snapshot: Snapshot,
    project: Project,
    warehouse: Warehouse,
) -> dg.Output[Report]:
    """One HTML page on the latest version, whatever the gate made of it: `reports/report.html`, and in its MLflow
    run."""
    from recsys_assets.registry.models import Registry
    from recsys_assets.registry.pages import log_report

    home, release = project.home, _release(project)
    with warehouse.connect() as db:
        history, served = read_history(db), read_served(db)
    recommender = Recommender(Bundle(final_ranker, snapshot))
    made = make_report(evaluation, recommender, release, ab_test, history, served, project.settings)
    made.write(home.reports)
    log_report(Registry(home), str(release.version), [home.reports / PAGE, home.reports / GRAPHML])
    metadata: dict[str, Any] = {
        "verdict": evaluation.verdict,
        "findings": " ".join(findings(evaluation)),
        "gate": f"Version {release.version} was {release.gate}. {release.reason}",
        "page": dg.MetadataValue.path(home.reports / PAGE),
        **{name: picture(name, svg) for name, svg in made.plots.items()},
    }
    return dg.Output(made, metadata=metadata)
