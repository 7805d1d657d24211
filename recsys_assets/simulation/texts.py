"""Invented names and descriptions for simulated apps."""

import math
from typing import NamedTuple

import numpy as np


class Topic(NamedTuple):
    category: str
    nouns: str  # for titles
    actions: str  # for descriptions


TOPICS = (
    Topic("Puzzle", "Tiles|Riddles|Blocks", "solve logic puzzles|match coloured tiles|untangle tricky riddles"),
    Topic("Board games", "Chess|Checkers|Dominoes", "play chess online|study board game openings|win at checkers"),
    Topic("Strategy", "Empires|Siege|Tactics", "command armies|build an empire|plan turn-based battles"),
    Topic("Role-playing", "Quest|Dungeons|Saga", "explore dungeons|level up a band of heroes|slay dragons"),
    Topic("Action", "Strike|Blaster|Arena", "fight waves of enemies|dodge bullets|survive arena shootouts"),
    Topic("Racing", "Rally|Drift|Speedway", "race sports cars|drift through city tracks|tune a rally car"),
    Topic("Sports", "League|Goals|Scores", "follow football scores|manage a basketball team|watch match highlights"),
    Topic("Fitness", "Workout|Stride|Reps", "track your runs|follow gym workouts|count steps and calories"),
    Topic("Wellbeing", "Breathe|Sleep|Mindful", "meditate with a guide|fall asleep faster|ease stress by breathing"),
    Topic("Cooking", "Kitchen|Recipes|Pantry", "cook new recipes|plan the week's meals|bake bread and cakes"),
    Topic("Travel", "Trips|Atlas|Journeys", "book flights and hotels|plan a trip abroad|find sights in a new city"),
    Topic("Outdoors", "Trails|Summit|Camp", "map hiking trails|identify birds and plants|find places to camp"),
    Topic("Music", "Beats|Chords|Radio", "stream songs and albums|learn guitar chords|mix your own beats"),
    Topic("Photography", "Camera|Lens|Darkroom", "edit photos|shoot with a manual camera|retouch portraits"),
    Topic("Video", "Cinema|Clips|Screen", "watch films and series|cut video clips|add subtitles to movies"),
    Topic("Art", "Sketch|Canvas|Palette", "draw with digital brushes|paint in watercolour|design illustrations"),
    Topic("Books", "Reader|Library|Chapters", "read novels|listen to audiobooks|keep a shelf of e-books"),
    Topic("News", "Daily|Headlines|Briefing", "read the day's headlines|follow world politics|get breaking news"),
    Topic("Languages", "Phrases|Words|Fluent", "learn Spanish vocabulary|practise grammar|translate phrases"),
    Topic("Science", "Lab|Orbit|Equations", "explore stars and planets|solve maths problems|run physics experiments"),
    Topic("Productivity", "Notes|Planner|Tasks", "keep to-do lists|organise notes|schedule meetings"),
    Topic("Finance", "Budget|Ledger|Savings", "track your spending|follow the stock market|plan a monthly budget"),
    Topic("Shopping", "Deals|Market|Basket", "compare prices|collect discount coupons|shop for clothes"),
    Topic("Social", "Chat|Circle|Friends", "chat with friends|join group calls|meet people nearby"),
)

STYLES = (
    "Simple and relaxed, for beginners.",
    "Deep and demanding, for experts.",
    "Bright and safe, for children and families.",
    "Private, and works offline.",
    "With a retro pixel look.",
    "With daily challenges and leaderboards.",
)

_SYLLABLES = [consonant + vowel for consonant in "bdlmnprstvz" for vowel in "aeiou"]
# Many, or a text model would take a shared ending for a shared subject.
_ENDINGS = [start + end for start in ("br", "dw", "fl", "gr", "qu", "thr") for end in ("el", "yn", "ox", "eth", "ir")]


def write_texts(topics: np.ndarray, styles: np.ndarray, rng: np.random.Generator) -> tuple[list[str], list[str]]:
    """Distinct titles, and descriptions. `topics` is [apps, slots], main topic first, -1 in an empty slot."""
    titles, descriptions = [], []
    for name, own, style in zip(_names(len(topics), rng), topics, styles, strict=True):
        main, *others = (TOPICS[topic] for topic in own if topic >= 0)
        actions = [*_pick(main.actions, 2, rng), *(_pick(topic.actions, 1, rng)[0] for topic in others)]
        sentence = f"{', '.join(actions[:-1])} and {actions[-1]}"
        titles.append(f"{name} {_pick(main.nouns, 1, rng)[0]}")
        descriptions.append(f"{sentence[0].upper()}{sentence[1:]}. {STYLES[style]}")
    return titles, descriptions


def _pick(choices: str, count: int, rng: np.random.Generator) -> list[str]:
    return rng.permutation(choices.split("|"))[:count].tolist()


def _names(count: int, rng: np.random.Generator) -> list[str]:
    """Distinct numbers, spelt in syllables."""
    syllables = max(2, math.ceil(math.log(count / len(_ENDINGS) + 1, len(_SYLLABLES))))
    parts = [*[_SYLLABLES] * syllables, _ENDINGS]
    shape = [len(part) for part in parts]
    digits = np.column_stack(np.unravel_index(rng.choice(math.prod(shape), count, replace=False), shape))
    return ["".join(part[digit] for part, digit in zip(parts, row, strict=True)).capitalize() for row in digits]
