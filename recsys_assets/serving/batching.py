"""Requests that arrive while the model is busy are answered together, which costs far less for each."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from recsys_assets.recommender.answers import Recommendations
from recsys_assets.recommender.api import Recommender
from recsys_assets.recommender.request import Request
from recsys_assets.settings.rules import Rules

T = TypeVar("T")
_Alike = tuple[Recommender, int, int, str]
"""The model, `k`, the offset, and the rules as JSON."""
_Batch = list[tuple[Request, asyncio.Future[Recommendations]]]


class Batcher:
    """Nothing waits for a batch to fill: a lone request starts at once."""

    def __init__(self) -> None:
        self._worker = ThreadPoolExecutor(1, "model")  # more would only take turns with the GIL
        self._waiting: dict[_Alike, tuple[Rules, _Batch]] = {}
        self._draining: asyncio.Task[None] | None = None

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self._worker.submit(work, *arguments))

    async def recommend(
        self, recommender: Recommender, request: Request, k: int, rules: Rules, offset: int = 0
    ) -> Recommendations:
        answer: asyncio.Future[Recommendations] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault((recommender, k, offset, rules.model_dump_json()), (rules, []))[1].append(
            (request, answer)
        )
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await asyncio.shield(answer)  # a caller who leaves must not cancel a place in the batch

    async def _drain(self) -> None:
        while self._waiting:
            recommender, k, offset, _ = oldest = next(iter(self._waiting))
            rules, batch = self._waiting.pop(oldest)
            requests, futures = zip(*batch, strict=True)
            try:
                answers = await self.run(recommender.recommend_many, requests, k, rules, "ranking", offset)
            except Exception as error:
                for future in futures:
                    future.set_exception(error)
            else:
                for future, answer in zip(futures, answers, strict=True):
                    future.set_result(answer)
