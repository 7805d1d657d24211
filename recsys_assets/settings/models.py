"""The text model, the graph, the split and both stages."""

from pydantic import Field

from recsys_assets.settings.section import Section


class TextSettings(Section):
    """How item texts become vectors."""

    model: str = Field("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", min_length=1)
    """A sentence-transformers model: its name on huggingface.co, or a folder."""
    max_tokens: int = Field(128, ge=8)
    """Longer texts are cut here."""
