"""The text model."""

from pydantic import Field

from recsys_assets.settings.section import Section


class TextSettings(Section):
    """How item texts become vectors."""

    model: str = Field("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", min_length=1)
    """A sentence-transformers model: its name on huggingface.co, or a folder."""
    max_tokens: int = Field(128, ge=8)
    """Longer texts are cut here."""
    language_model: str = Field("google/flan-t5-small", min_length=1)
    """An encoder-decoder model or its folder. Only the KAR baseline of `recsys experiment uic` uses it."""
