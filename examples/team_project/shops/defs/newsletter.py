"""An asset below both recommenders."""

import dagster as dg
import pandas as pd


@dg.asset(ins={shop: dg.AssetIn([shop, "recommendations"]) for shop in ("books", "games")})
def newsletter(books: pd.DataFrame, games: pd.DataFrame) -> pd.DataFrame:
    """Each user's best book and best game."""
    best_books, best_games = (lists[lists["rank"] == 1][["user_id", "item_id"]] for lists in (books, games))
    return best_books.merge(best_games, on="user_id", suffixes=("_book", "_game"))
