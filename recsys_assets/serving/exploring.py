"""The explorer's pages and what they ask for. Its lists take the public routes' bodies, and are never logged."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fastapi import APIRouter, FastAPI
from fastapi.responses import FileResponse

from recsys_assets.recommender import profiles
from recsys_assets.recommender.answers import Recommendations
from recsys_assets.recommender.api import Recommender
from recsys_assets.recommender.attributes import CATEGORIES, ITEM_ID, Attribute
from recsys_assets.recommender.details import result_details
from recsys_assets.recommender.request import Request
from recsys_assets.reports.arms import CHALLENGER, CHAMPION
from recsys_assets.serving import schemas
from recsys_assets.serving.batching import Batcher
from recsys_assets.serving.guard import STATIC
from recsys_assets.serving.reloader import ModelReloader
from recsys_assets.settings.rules import Rules

_FILES = Path(__file__).parent / "explorer"
_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
_CATEGORIES_OFFERED, _VALUES_OFFERED = 500, 30


def explorer_routes(models: ModelReloader, batcher: Batcher) -> APIRouter:
    routes = APIRouter(prefix="/explore", tags=["explorer"])

    async def by_arm(
        ask: Callable[[Recommender], Recommendations], rules: Rules, compare: bool, request: Request | None = None
    ) -> list[schemas.ExploredList]:
        def explore() -> list[schemas.ExploredList]:
            arms = {CHAMPION: models.arms[CHAMPION], CHALLENGER: models.preview() if compare else None}
            answers = [(arm, model, ask(model)) for arm, model in arms.items() if model]
            return [
                schemas.ExploredList(arm, answer, result_details(model, answer, rules, request))
                for arm, model, answer in answers
            ]

        return await asyncio.to_thread(explore)  # loading a model must not hold up the served lists

    @routes.post("/recommend")
    async def recommend(asked: schemas.RecommendRequest, compare: bool = False) -> list[schemas.ExploredList]:
        request = replace(asked.request(asked.list, asked.window), user_id=models.visible(asked.user_id))

        def ask(model: Recommender) -> Recommendations:
            return model.recommend_many([request], asked.k, asked.rules, offset=asked.offset)[0]

        return await by_arm(ask, asked.rules, compare, request)

    @routes.post("/together")
    async def together(asked: schemas.TogetherRequest, compare: bool = False) -> list[schemas.ExploredList]:
        user_id = models.visible(asked.user_id)
        return await by_arm(
            lambda model: model.together(asked.item_ids, user_id, **asked.keywords()), asked.rules, compare
        )

    @routes.post("/similar")
    async def similar(asked: schemas.SimilarRequest, compare: bool = False) -> list[schemas.ExploredList]:
        return await by_arm(lambda model: model.similar(asked.item_id, **asked.keywords()), asked.rules, compare)

    @routes.post("/search")
    async def search(asked: schemas.SearchRequest, compare: bool = False) -> list[schemas.ExploredList]:
        return await by_arm(lambda model: model.search(asked.query, **asked.keywords()), asked.rules, compare)

    @routes.post("/visitor")
    async def visitor(asked: schemas.Visitor) -> profiles.VisitProfile:
        request = Request.of(models.visible(asked.user_id), asked.history or [])
        return await batcher.run(profiles.visit_profile, models.arms[CHAMPION], request)

    @routes.post("/item")
    def item(asked: schemas.SimilarRequest) -> schemas.ExploredItem:
        model = models.arms[CHAMPION]
        similar = model.similar(asked.item_id, **asked.keywords())
        return schemas.ExploredItem(profiles.item_profile(model, asked.item_id), similar)

    @routes.post("/find")
    def find(asked: schemas.FindRequest) -> schemas.Found:
        model = models.arms[CHAMPION]
        return schemas.Found(profiles.find_users(model, asked.text), profiles.find_items(model, asked.text))

    @routes.post("/choices")
    def choices() -> schemas.Choices:
        attributes = models.arms[CHAMPION].selector.attributes
        return schemas.Choices(
            categories=_commonest(attributes.named(CATEGORIES), _CATEGORIES_OFFERED),
            attributes={
                name: [] if name == ITEM_ID else _commonest(attributes.named(name), _VALUES_OFFERED)
                for name in attributes.names
            },
            rule_sets=sorted(models.settings.serving.rules),
        )

    return routes


def add_pages(app: FastAPI) -> None:
    def add_file(path: str, file: Path) -> None:
        app.get(path, include_in_schema=False)(lambda: FileResponse(file, headers=_HEADERS))

    add_file("/", _FILES / "index.html")
    add_file("/docs", _FILES / "docs.html")
    for file in [*_FILES.glob("*.js"), *_FILES.glob("*.css")]:
        add_file(STATIC + file.name, file)


def _commonest(attribute: Attribute, count: int) -> list[str]:
    return sorted(attribute.values.names((-attribute.members.lengths).argsort(kind="stable")[:count]))
