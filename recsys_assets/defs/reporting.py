"""The page to decide from."""

from typing import Any

import dagster as dg

from recsys_assets.defs.declaring import Built, asset
from recsys_assets.defs.metadata import picture
from recsys_assets.defs.project import Project, Warehouse
from recsys_assets.evaluation.backtest import Evaluation
from recsys_assets.evaluation.served import read_served
from recsys_assets.home import Home
from recsys_assets.lineage import (
    ChampionRecord,
)
from recsys_assets.recommender.api import Recommender
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.recommender.model import Model
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.reports.arms import Comparison
from recsys_assets.reports.interests import read_history
from recsys_assets.reports.page import GRAPHML, PAGE, Report, make_report
from recsys_assets.reports.verdict import Release, findings


def _release(home: Home) -> Release:
    champion = home.require("champion")
    record = champion.read(ChampionRecord)
    return Release(record.latest, int(champion.version), record.gate, record.reason)


def _restore_files(report: Report, home: Home) -> None:
    """Someone may have deleted them."""
    report.write(home.reports)


@asset(
    group="quality",
    kind="mlflow",
    deps=["champion", "cluster_stability", "served_quality"],
    settings=["report"],
    state=_release,
    on_reuse=_restore_files,
)
def report(
    evaluation: Evaluation,
    ab_test: Comparison,
    final_ranker: Model,
    snapshot: Snapshot,
    project: Project,
    warehouse: Warehouse,
) -> Built[Report]:
    """One HTML page on the latest version, whatever the gate made of it: `reports/report.html`, and in its MLflow
    run."""
    from recsys_assets.registry.models import Registry
    from recsys_assets.registry.pages import log_report

    home, release = project.home, _release(project.home)
    with warehouse.connect() as db:
        history, served = read_history(db), read_served(db)
    recommender = Recommender(Bundle(final_ranker, snapshot))
    made = make_report(evaluation, recommender, release, ab_test, history, served, project.settings)
    made.write(home.reports)
    registry = Registry(home)
    if registry.find(home.require("final_ranker").version) == str(release.version):  # not if `champion` was left out
        log_report(registry, str(release.version), [home.reports / PAGE, home.reports / GRAPHML])
    metadata: dict[str, Any] = {
        "conclusion": evaluation.verdict,
        "findings": " ".join(findings(evaluation)),
        "gate": f"Version {release.version} was {release.gate}. {release.reason}",
        "page": dg.MetadataValue.path(home.reports / PAGE),
        **{f"plot_of_{name}": picture(name, svg) for name, svg in made.plots.items()},
    }
    return Built(made, metadata=metadata)
