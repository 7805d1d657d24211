"""KAR's knowledge: what a language model says of those who choose an item."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import torch

from recsys_assets import progress
from recsys_assets.content.text import embed_items, item_text, loading
from recsys_assets.experiments.study import Study
from recsys_assets.training.device import fast_precision

_PROMPT = "Describe the interests of someone who likes this: {}"
_PROMPT_TOKENS, _ANSWER_TOKENS = 48, 12
_PROMPTS_AT_ONCE = 128


@dataclass(frozen=True)
class Answers:
    texts: list[str]


def knowledge(study: Study, model: str) -> np.ndarray:
    """[items, n]: each item's answer, embedded by the home's text model. It is zero with nothing to ask about."""
    catalogue = study.log.catalogue
    names = zip(catalogue.titles.to_pylist(), catalogue.categories.to_pylist(), strict=True)
    subjects = [item_text(title, None, categories) for title, categories in names]
    answers = answers_on(study, model, subjects)
    nothing = pa.nulls(len(answers))
    table = pa.table({"item_id": catalogue.items.ids, "title": answers, "description": nothing, "categories": nothing})
    return embed_items(table, study.settings.text, study.scratch / "answer-vectors")[0].vectors


def answers_on(study: Study, model: str, subjects: list[str]) -> list[str]:
    """Each distinct subject is asked about once, and each batch is stored as soon as it is answered."""
    asked = sorted(set(subjects) - {""}, key=lambda subject: (len(subject), subject))

    def answer(prompts: list[str]) -> Answers:
        return Answers(study.kept(("language model", model), lambda: _load(model))(prompts))

    answers = {"": ""}
    for start in progress.track(range(0, len(asked), _PROMPTS_AT_ONCE), f"asking {model} about {len(asked):,} items"):
        batch = asked[start : start + _PROMPTS_AT_ONCE]
        prompts = [_PROMPT.format(subject) for subject in batch]
        answers |= zip(batch, study.shared(Answers, (model, prompts), partial(answer, prompts)).texts, strict=True)
    return [answers[subject] for subject in subjects]


def _load(name: str) -> Callable[[list[str]], list[str]]:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    with loading("language model", name, "text.language_model to an encoder-decoder model"):
        tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForSeq2SeqLM.from_pretrained(name)
    model.to(torch.get_default_device(), fast_precision())

    def generate(prompts: list[str]) -> list[str]:
        inputs = tokenizer(prompts, return_tensors="pt", padding=True, truncation=True, max_length=_PROMPT_TOKENS)
        tokens = model.generate(**inputs, max_new_tokens=_ANSWER_TOKENS, do_sample=False)
        return tokenizer.batch_decode(tokens, skip_special_tokens=True)

    return generate
