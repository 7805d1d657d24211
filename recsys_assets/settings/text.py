"""The text model."""

from pydantic import Field

from recsys_assets.settings.section import Section


class TextSettings(Section):
    """How item texts become vectors."""

    model: str = Field("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", min_length=1)
    """A sentence-transformers model: its name on huggingface.co, or a folder."""
    revision: str | None = Field(None, min_length=1)
    """The model's commit, tag or branch on huggingface.co. With or without one, a home stays on the commit that it
    first used. Name a newer commit to move to it, which embeds every text again and retrains."""
    categories: bool = True
    """Embed an item's first eight categories along with its title and description."""
    document_prompt: str | None = None
    """Text put before each item's text, such as `"passage: "` for E5 models. The default is the model's own."""
    query_prompt: str | None = None
    """Text put before each search query, such as `"query: "` for E5 models. The default is the model's own."""
    max_tokens: int = Field(128, ge=8)
    """Longer texts are cut here."""
    language_model: str = Field("google/flan-t5-small", min_length=1)
    """An encoder-decoder model or its folder. Only the KAR baseline of `recsys experiment uic` uses it."""
