"""PCR-CA against the ID-only Base model, on a home's backtest, over several seeds.

    python benchmarks/ranking_gain.py HOME [--seeds 3]

Both have the same counters and settings; Base reads no text. Without impressions, each held-out engagement is tested
against 20 items drawn in proportion to their held-out events. A list is the ranker's order of retrieval's candidates.
"""

import argparse
import itertools

import numpy as np
from scipy import stats

from recsys_assets import metrics
from recsys_assets.content.codebook import Codebook
from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.splits import Cases, Dataset, cases_after
from recsys_assets.home import Home
from recsys_assets.ranking.fit import fit_pcr_ca
from recsys_assets.recommender.stages import Stages
from recsys_assets.retrieval.model import UicModel
from recsys_assets.retrieval.retriever import Retriever
from recsys_assets.settings.file import read_settings

VARIANTS = {"Base": {"content": False, "text_features": False}, "PCR-CA": {}}
BUCKETS = (0, 50, 100, 200, 300, 400, 500, np.inf)
NEGATIVES, MOST_POSITIVES, TOP = 20, 10_000, 10
Answers = tuple[np.ndarray, np.ndarray, np.ndarray]  # items, labels, scores


def on_impressions(stages: Stages, log: Log) -> Answers:
    held_out = log.impressions.where(log.impressions.shown.times >= stages.log.end)
    shown, live = held_out.shown, Stages(stages.uic, stages.pcr_ca, log, stages.text)
    return shown.values, held_out.clicked, live.score(shown.owners, shown.values, shown.times, held_out.tokens)


def on_samples(stages: Stages, cases: Cases) -> Answers:
    rng, wanted = np.random.default_rng(0), cases.truth.values
    chosen = rng.permutation(len(wanted))[:MOST_POSITIVES]
    asked = cases.take(cases.truth.owners[chosen])
    items = np.column_stack([wanted[chosen], rng.choice(wanted, (len(chosen), NEGATIVES))])
    labels = np.broadcast_to(np.arange(1 + NEGATIVES) == 0, items.shape)
    fair = labels | ~(asked.truth.contains(items) | asked.queries.histories.contains(items))
    return items[fair], labels[fair], stages.logits(asked.queries, items)[fair]


def figures(stages: Stages, log: Log, cases: Cases, candidates: np.ndarray) -> dict[str, float]:
    items, labels, scores = on_impressions(stages, log) if stages.pcr_ca.on_impressions else on_samples(stages, cases)
    ranks = np.argsort(np.argsort(-stages.log.popularity, kind="stable"))
    found = {"AUC": metrics.auc(labels, scores)}
    for low, high in itertools.pairwise(BUCKETS):
        inside = (ranks[items] >= low) & (ranks[items] < high)
        found[f"AUC, ranks {low} to {high}"] = metrics.auc(labels[inside], scores[inside])
    top = Lists.best(candidates, stages.logits(cases.queries, candidates), TOP).items
    return found | {"tail share of top 10": np.mean(ranks[top] >= BUCKETS[-2]), "NDCG@10": cases.quality(top)[1].mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home", type=Home)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    home, settings = args.home, read_settings(args.home.settings_file)[0]
    backtest, log = home.load(Dataset, "backtest/dataset"), home.load(Dataset, "dataset").log
    uic, codebook = home.load(UicModel, "backtest/uic_model"), home.load(Codebook, "pcae_codebook")
    texts, past = home.load(ItemTexts, "item_text_embeddings"), log.before(backtest.log.end)
    text, own_text = texts.on(log.items), texts.on(backtest.log.items)
    cases, retriever = cases_after(log, past.end, settings.split, 0), Retriever(uic, past, text)
    count = settings.ranking.candidates
    candidates = Lists.in_batches(
        cases.queries, count, lambda part: retriever.retrieve(part, count), "candidates"
    ).items
    propose, results = Retriever(uic, backtest.training, own_text).search.propose, {name: [] for name in VARIANTS}
    for seed, (name, changes) in itertools.product(range(args.seeds), VARIANTS.items()):
        model = fit_pcr_ca(backtest, codebook, own_text, propose, settings.ranking.model_copy(update=changes), seed)
        results[name].append(figures(Stages(uic, model, past, text), log, cases, candidates))
    print("| Points | Base | PCR-CA | Gain, with a 95% interval over seeds |\n|---|---|---|---|")
    for figure in results["Base"][0]:
        base, ours = (100 * np.array([run[figure] for run in runs]) for runs in results.values())
        margin = stats.t.ppf(0.975, args.seeds - 1) * stats.sem(ours - base)
        print(f"| {figure} | {base.mean():.1f} | {ours.mean():.1f} | {(ours - base).mean():+.1f} ± {margin:.1f} |")


if __name__ == "__main__":
    main()
