"""The peer: what a good team builds by hand in a week. Cheap candidate sources, ranked by LightGBM.

Its ranker learns on the three windows before the cut. It uses dense scores, so it suits catalogues of modest size.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import lightgbm
import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from scipy import linalg, sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from windows import LENGTH, PAIR, K, Window

FROM_EACH_SOURCE = 60
EASE_ITEMS = 3000
TRAINING_USERS = 2500
TRENDS = (0.001, 0.004, 0.015, 0.06, 0.25, 1)  # the newest fractions of the log
RANKER = {"objective": "lambdarank", "learning_rate": 0.05, "num_leaves": 15, "min_data_in_leaf": 100, "max_bin": 63}
RANKER |= {"feature_fraction": 0.5, "lambda_l2": 10, "seed": 0, "verbose": -1}


class Sources:
    """Everything that is known at a window's cut. Items are numbered by falling popularity."""

    def __init__(self, window: Window) -> None:
        self.log = log = window.actions
        self.users, self.items = pd.Index(log.user_id.unique()), log.item_id.value_counts().index
        self.user, self.item = self.users.get_indexer(log.user_id), self.items.get_indexer(log.item_id)
        self.age, self.repeats = np.linspace(1, 0, len(log)), window.task.repeats
        back = log.groupby("user_id").cumcount(ascending=False).to_numpy()
        self.seen, self.lately = self.matrix(1).minimum(1), self.matrix(np.exp(-self.age / 0.05)).minimum(1)
        self.last, self.recent = (self.matrix(decay**back).minimum(1) for decay in (0.5, 0.8))
        self.liked = {"ease_liked": self.matrix(log.rating.to_numpy() - 3)} if "rating" in log else {}
        self.types = {kind: (log.event == kind).to_numpy() for kind in log.event.unique()} if "event" in log else {}
        fadings = {f"own_{span}": np.exp(-self.age / span) for span in (0.01, 0.15, np.inf)} | {"own_place": 0.8**back}
        self.own = {name: self.matrix(weights) for name, weights in (fadings | self.types).items() if self.repeats}
        self.cosines, self.recent_cosines = self._cosine_factor(self.seen), self._cosine_factor(self.lately)

        head = self.seen[:, :EASE_ITEMS]
        ridge = max(200, 4 * head.nnz / head.shape[1]) * np.eye(head.shape[1], dtype=np.float32)
        precision = linalg.inv((head.T @ head).toarray() + ridge, assume_a="pos")
        self.ease = np.eye(len(precision), dtype=np.float32) - precision / precision.diagonal()
        self.als = AlternatingLeastSquares(64, regularization=30, alpha=4, iterations=8, random_state=0)
        self.als.fit(self.seen, show_progress=False)
        texts = pd.Series("item" + self.items, self.items)
        if catalogue := window.table("items"):
            described = pd.read_parquet(catalogue).set_index("item_id").filter(["title", "description", "categories"])
            texts += " " + described.reindex(self.items).fillna("").astype(str).agg(" ".join, axis=1)
        self.words = TfidfVectorizer(max_df=0.2, sublinear_tf=True, dtype=np.float32).fit_transform(texts)

    def matrix(self, weights: np.ndarray | float) -> sparse.csr_matrix:
        values = np.broadcast_to(weights, self.user.shape).astype(np.float32)
        return sparse.csr_matrix((values, (self.user, self.item)), (len(self.users), len(self.items)))

    def personal(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """[users, items] scores by source."""
        walks = {"knn": (self.seen, self.cosines), "knn_last": (self.last, self.cosines)}
        walks |= {"knn_lately": (self.lately, self.recent_cosines), "text": (self.recent, self.words.T)}
        scores = {name: (start[rows] @ factor.T @ factor).toarray() for name, (start, factor) in walks.items()}
        for name, start in ({"ease": self.seen, "ease_recent": self.recent} | self.liked).items():
            scores[name] = np.zeros((len(rows), len(self.items)), np.float32)
            scores[name][:, :EASE_ITEMS] = start[rows][:, :EASE_ITEMS] @ self.ease
        scores["als"] = self.als.user_factors[rows] @ self.als.item_factors.T
        return scores | {name: counts[rows].toarray() for name, counts in self.own.items()}

    def counters(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Of items, and of users."""
        rows = pd.DataFrame({f"newest_{fraction}": self.age <= fraction for fraction in TRENDS} | self.types)
        hours = (self.log.timestamp.max() - self.log.timestamp).dt.total_seconds().to_numpy() / 3600
        items = (
            rows.assign(**({"rating": self.log.rating.to_numpy() - 3.5} if self.liked else {})).groupby(self.item).sum()
        )
        rates = items.columns[len(TRENDS) :]
        items[rates] = items[rates].div(items["newest_1"] + 5, axis=0)
        items["users"] = self.seen.getnnz(axis=0)
        items["again"], items["rising"] = (
            items["newest_1"] / items.users,
            (items["newest_0.015"] + 1) / (items["newest_0.25"] + 5),
        )
        items[["newest", "oldest"]] = pd.Series(hours).groupby(self.item).agg(["min", "max"])
        users = pd.Series(hours).groupby(self.user).agg(away="min", tenure="max")
        users["length"], users["active"] = self.seen.getnnz(axis=1), self.lately.sum(axis=1).A1
        return items, users.assign(mainstream=self.seen @ np.log(items.users) / users.length)

    def candidates(self, user_ids: np.ndarray) -> Iterator[pd.DataFrame]:
        of_items, of_users = self.counters()
        trends = [of_items[f"newest_{fraction}"].to_numpy()[None] for fraction in (0.004, 0.015, 0.06, 1)]
        for rows in np.array_split(self.users.get_indexer(user_ids), 1 + len(user_ids) * len(self.items) // 10**7):
            personal, barred = self.personal(rows), self.seen[rows].toarray() * (not self.repeats) > 0
            tie_break = np.where(barred, -np.inf, -1e-6 * np.log1p(np.arange(len(self.items)))).astype(np.float32)
            chosen = np.zeros(barred.shape, bool)
            for scores in [*personal.values(), *trends]:
                best = np.argpartition(scores + tie_break, -FROM_EACH_SOURCE, axis=1)[:, -FROM_EACH_SOURCE:]
                np.put_along_axis(chosen, best, True, axis=1)
            who, what = np.nonzero(chosen & ~barred)
            features = pd.DataFrame({name: scores[who, what] for name, scores in personal.items()})
            parts = features, features.groupby(who).rank(ascending=False), of_items.iloc[what], of_users.iloc[rows[who]]
            features = pd.DataFrame(np.hstack(parts, dtype=np.float32, casting="unsafe"))
            yield features.assign(user_id=self.users[rows[who]], item_id=self.items[what])

    def _cosine_factor(self, weights: sparse.csr_matrix) -> sparse.csr_matrix:
        """Its Gram matrix holds the items' damped cosines."""
        by_user, by_item = self.seen.getnnz(axis=1) ** -0.25, (weights.sum(axis=0).A1 + 3) ** -0.25
        return (sparse.diags(by_user) @ weights @ sparse.diags(by_item)).astype(np.float32).tocsr()


@lru_cache(maxsize=32)
def _examples(window: Window) -> pd.DataFrame:
    """The users for whom a candidate was a target, with a third of their other candidates."""
    rng = np.random.default_rng(0)
    users = rng.permutation(np.array(window.targets.user_id.unique()))[:TRAINING_USERS]
    rows = pd.concat(Sources(window).candidates(users)).merge(window.targets.assign(hit=True), how="left", on=PAIR)
    rows["hit"] = rows.hit.notna()
    return rows[rows.groupby("user_id").hit.transform("any") & (rows.hit | (rng.random(len(rows)) < 1 / 3))]


def lists(window: Window) -> pd.DataFrame:
    past = [_examples(replace(window, cut=window.cut - back * LENGTH)) for back in (1, 2, 3)]
    sizes = np.concatenate([rows.groupby("user_id", sort=False).size() for rows in past])
    examples = pd.concat(past).drop(columns=PAIR)
    ranker = lightgbm.train(
        RANKER, lightgbm.Dataset(examples.drop(columns="hit").to_numpy(), examples.hit, group=sizes), 150
    )
    rows = pd.concat(Sources(window).candidates(np.array(window.targets.user_id.unique())), ignore_index=True)
    scores = pd.Series(ranker.predict(rows.drop(columns=PAIR).to_numpy()))
    ranked = rows[PAIR].assign(rank=scores.groupby(rows.user_id).rank(method="first", ascending=False))
    return ranked[ranked["rank"] <= K]
