"""Three ways to hide part of a log, and scoring lists against what was hidden."""

from pathlib import Path

import duckdb
import pyarrow as pa

PROTOCOLS = {  # which engagements are given, and which are wanted
    "paper": ("place < total * 8 // 10", "place >= total * 9 // 10"),
    "next": ("place < total * 9 // 10", "place >= total * 9 // 10"),
    "time": ("timestamp < cut", "timestamp >= cut"),
}
K = 50
HEAD = 500


class Split:
    def __init__(self, events: Path, protocol: str) -> None:
        self.db = duckdb.connect()
        self.db.read_parquet(str(events)).create_view("file")
        is_given, is_wanted = PROTOCOLS[protocol]
        self.db.execute(f"""
            create table log as
            select *, count(*) over by_user as total, quantile_disc(timestamp, 0.9) over () as cut,
                row_number() over (by_user order by timestamp, md5(user_id || '/' || item_id)) - 1 as place
            from (select user_id, item_id, min(timestamp) as timestamp from file group by all)
            window by_user as (partition by user_id);
            create table given as select user_id, item_id, timestamp, place from log where {is_given};
            create table wanted as select user_id, item_id from log semi join given using (user_id) where {is_wanted};
            create table skipped as select user_id, item_id from log where not ({is_given} or {is_wanted})""")

    def write_given(self, path: Path) -> None:
        self.db.sql("select user_id, item_id, timestamp from given order by all").write_parquet(str(path))

    def score(self, lists: pa.Table) -> dict[str, tuple[float, float]]:
        """Recall and NDCG: of everyone, of the fifth of users with the least history, and of wanted tail items."""
        self.db.register("lists", lists)
        light = """user_id in (
            select user_id from given semi join wanted using (user_id) group by user_id
            qualify ntile(5) over (order by count(*), md5(user_id)) = 1)"""
        tail = f"item_id not in (select item_id from given group by all order by count(*) desc, item_id limit {HEAD})"
        return {name: self._score(where) for name, where in (("all", "true"), ("light", light), ("tail", tail))}

    def _score(self, where: str) -> tuple[float, float]:
        [(recall, ndcg)] = self.db.sql(f"""
            with top as (
                select user_id, item_id, row_number() over (partition by user_id order by rank) as spot
                from lists anti join skipped using (user_id, item_id) qualify spot <= {K}),
            users as (
                select count(spot) / count(*) as recall, coalesce(sum(1 / log2(spot + 1)), 0) as gain,
                    list_sum([1 / log2(n + 2) for n in range(least(count(*), {K}))]) as best
                from (from wanted where {where}) left join top using (user_id, item_id) group by user_id)
            select avg(recall), avg(gain / best) from users""").fetchall()
        return recall, ndcg
