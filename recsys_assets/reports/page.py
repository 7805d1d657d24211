"""The report: one HTML page that needs no other file and no network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recsys_assets import storage
from recsys_assets.content.codes import health
from recsys_assets.evaluation import methods, personal, scores
from recsys_assets.evaluation.backtest import Evaluation
from recsys_assets.evaluation.clicks import NEGATIVES
from recsys_assets.evaluation.served import Served
from recsys_assets.interests.quality import partition_scores
from recsys_assets.recommender.api import Recommender
from recsys_assets.reports import arms, examples, interests, plots, text, verdict
from recsys_assets.settings.root import Settings

PAGE, GRAPHML = "report.html", "interests.graphml"


@dataclass(frozen=True)
class Report:
    html: str
    graphml: str
    plots: dict[str, str]
    """The page's main ones, as SVG."""

    def write(self, folder: Path) -> None:
        """Leaves alone a file that is as it should be."""
        for path, content in ((folder / PAGE, self.html), (folder / GRAPHML, self.graphml)):
            if not (path.is_file() and path.read_bytes() == content.encode()):
                storage.write_text(path, content)


def make_report(
    evaluation: Evaluation,
    recommender: Recommender,
    release: verdict.Release,
    comparison: arms.Comparison,
    history: Sequence[tuple[str, float]],
    served: Sequence[Served],
    settings: Settings,
) -> Report:
    """`recommender` has the live models of the version that `evaluation` backtested."""
    import jinja2

    details, model, seed = evaluation.details, recommender.bundle.model, settings.seed
    graph, clusters = model.uic.graph, model.uic.clusters
    interest_map = interests.InterestMap(graph, clusters, recommender.log.popularity)
    samples = examples.sample_lists(recommender)
    drawn = {
        "methods": plots.gains_plot(evaluation),
        "engagement_groups": plots.groups_plot(details, evaluation.best_baseline),
        "auc_by_popularity": plots.buckets_plot(details.clicks),
        "calibration": plots.calibration_plot(details.clicks),
        "interest_stability": interests.history_plot(history),
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"f": _formatted, "moment": text.moment}
    modules = {"arms": arms, "methods": methods, "personal": personal, "scores": scores, "verdict": verdict}
    html = environment.get_template("page.html").render(
        **modules,
        evaluation=evaluation,
        details=details,
        release=release,
        comparison=comparison,
        simulated=text.SIMULATED if recommender.snapshot.simulated else "",
        counts=recommender.snapshot.counts,
        plots=drawn,
        negatives=NEGATIVES,
        fewest_positives=plots.FEWEST_POSITIVES,
        interests=interest_map,
        interest_plot=interest_map.plot(seed),
        named=interest_map.order[: interests.NAMED],
        mapped=min(interests.MAPPED, len(clusters)),
        sizes=np.quantile(clusters.sizes, [0, 0.25, 0.5, 0.75, 1], method="lower").tolist(),
        partition=partition_scores(graph, clusters, settings.clusters),
        history=history,
        served=served,
        ranker=model.pcr_ca,
        health=health(recommender.pipeline.pcr_ca.network.autoencoder, recommender.snapshot.texts),
        asked_item=settings.report.item,
        around=examples.neighbourhood(recommender, settings.report.item, seed),
        samples=samples,
        list_map=examples.list_map(recommender, samples[-1].items, seed),
    )
    return Report(html, interest_map.graphml(), {name: svg for name, svg in drawn.items() if svg})


def _formatted(number: float, form: str = ".3f") -> str:
    return format(number, form) if math.isfinite(number) else "n/a"
