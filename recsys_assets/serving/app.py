"""The HTTP interface."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST

from recsys_assets.errors import RecsysError
from recsys_assets.health.problems import timestamp
from recsys_assets.recommender.answers import Recommendations
from recsys_assets.recommender.rules import Rules
from recsys_assets.reports.arms import CHALLENGER, CHAMPION
from recsys_assets.serving import schemas
from recsys_assets.serving.batching import Batcher
from recsys_assets.serving.experiment import ListLog
from recsys_assets.serving.exploring import add_explorer
from recsys_assets.serving.following import Following
from recsys_assets.serving.guard import Access, Guard, Load, refuse
from recsys_assets.serving.health import Condition, HomeMonitor
from recsys_assets.serving.monitoring import Measured, Metrics


def create_app(models: Following, access: Access) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with models.running():
            yield

    settings, batcher, metrics = models.settings.serving, Batcher(), Metrics()
    load, monitor = Load(settings.most_waiting), HomeMonitor(models.home, models.settings)
    list_log = ListLog(models.home.root / "served", models.settings.input.events) if settings.log_lists else None
    app = FastAPI(
        title="recsys-assets",
        version=version("recsys-assets"),
        lifespan=lifespan,
        redoc_url=None,
        max_body_size=schemas.MOST_BYTES,
        responses={
            413: {"description": f"The body is over {schemas.MOST_BYTES:,} bytes.", "content": {"text/plain": {}}},
            "4XX": {"model": schemas.Refusal, "description": "The cause, and the way out."},
        },
        exception_handlers={RecsysError: _mistake, RequestValidationError: _malformed},
    )
    app.add_middleware(Guard, access=access, load=load)
    app.add_middleware(Measured, metrics=metrics)

    def is_forgotten(user_id: str | None) -> bool:
        """The snapshot at hand may still know them, and the list log must not name them again."""
        return user_id is not None and user_id in models.home.tombstones

    async def served(visitor: schemas.Visitor, k: int, rules: Rules, response: Response) -> Recommendations:
        visit = visitor.request()
        if is_forgotten(visit.user_id):
            visit = replace(visit, user_id=None)
        given = models.assign(visit.user_id)
        answer = await batcher.recommend(given.recommender, visit, k, rules)
        response.headers.update({"X-Request-Id": given.request_id, "X-Arm": given.arm})
        metrics.lists.labels(given.arm, str(answer.fallback).lower()).inc()
        if list_log and visit.user_id:
            list_log.write(visit.user_id, given.request_id, answer.items)
        return answer

    @app.post("/recommend")
    async def recommend(asked: schemas.RecommendRequest, response: Response) -> Recommendations:
        """A list for a user, for an anonymous history, or for a user with their latest items."""
        return await served(asked, asked.k, asked.rules, response)

    @app.post("/rerank")
    async def rerank(asked: schemas.RerankRequest, response: Response) -> Recommendations:
        """Your own candidates, best first. Seen ones stay; delisted, unpublished and unknown ones don't."""
        return await served(asked, len(asked.candidates), Rules.among(asked.candidates), response)

    @app.post("/score")
    async def score(asked: schemas.ScoreRequest) -> schemas.Scores:
        """The ranker's score for each item."""
        model = models.assign(asked.user_id).recommender
        user_id = "" if is_forgotten(asked.user_id) else asked.user_id  # no user has an empty id
        scores = await batcher.run(model.score_items, user_id, asked.item_ids)
        unknown = model.unknown(asked.item_ids)
        return schemas.Scores(model.version, scores.tolist(), model.bundle.model.pcr_ca.on_impressions, unknown)

    @app.post("/similar")
    async def similar(asked: schemas.SimilarRequest) -> Recommendations:
        """The items most like one."""
        return await batcher.run(partial(models.arms[CHAMPION].similar, asked.item_id, asked.k, **dict(asked.rules)))

    @app.post("/search")
    def search(asked: schemas.SearchRequest) -> Recommendations:  # in a thread of its own: loading the model is slow
        """The items whose text is closest in meaning to the query. The first call loads the text model."""
        return models.arms[CHAMPION].search(asked.query, asked.k, **dict(asked.rules))

    def failing(home: Condition) -> dict[str, bool]:
        return models.failing | {"list_log": bool(list_log and list_log.failing)} | home.failing

    @app.get("/health")
    async def health() -> schemas.Health:
        """What is being served. The status is 200 as long as the server answers, whatever is failing."""
        arms, home = models.arms, await monitor.condition()
        return schemas.Health(
            model_version=arms[CHAMPION].version,
            challenger_version=arms[CHALLENGER].version if CHALLENGER in arms else None,
            snapshot=models.snapshot_version,
            failing=[part for part, fails in failing(home).items() if fails],
            simulated=arms[CHAMPION].snapshot.simulated,
            last_event=timestamp(home.times.get("event")),
            last_good_run=timestamp(home.times.get("good_run")),
            last_failure=timestamp(home.times.get("failure")),
        )

    @app.get("/ready", responses={503: {"model": schemas.Health, "description": "No room for more requests."}})
    async def ready(response: Response) -> schemas.Health:
        """Whether to send traffic here. The port opens only once the model is warm."""
        response.status_code = 503 if load.full else 200
        return await health()

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """In Prometheus's text format."""
        versions, home = {arm: model.version for arm, model in models.arms.items()}, await monitor.condition()
        return Response(metrics.text(versions, failing(home), home.times), media_type=CONTENT_TYPE_LATEST)

    add_explorer(app, models, batcher)
    return app


async def _mistake(_: Request, error: RecsysError) -> Response:
    return refuse(422, str(error))


async def _malformed(request: Request, error: RequestValidationError) -> Response:
    if "json" not in request.headers.get("content-type", ""):
        return refuse(415, "Send a JSON object, with the header Content-Type: application/json.")
    problems = [f"{'.'.join(map(str, each['loc']))[:100]}: {each['msg']}." for each in error.errors()[:5]]
    return refuse(422, f"{' '.join(problems).replace('tuple', 'list')} The fields are at /docs.")
