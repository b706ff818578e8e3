"""Match names as a person would: whatever their letter case and spacing."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache


class UnknownNameError(ValueError):
    """No column or sheet has the name asked for."""


def tidy(name: str) -> str:
    """``name`` on one line, without control characters or invisible marks."""
    visible = re.sub(r"[\x00-\x1f\x7f-\x9f\u200b\ufeff]", " ", name)
    return " ".join(unicodedata.normalize("NFC", visible).split())


def fold(name: str) -> str:
    return unicodedata.normalize("NFKC", tidy(name)).casefold()


def matches(name: str, names: Sequence[str]) -> list[int]:
    """Where ``name`` stands. An exact match comes first, since ``T`` and ``t`` may both exist."""
    for key in (str, tidy, fold):
        if found := _places(tuple(names), key).get(key(name)):
            return found
    return []


@lru_cache(maxsize=6)
def _places(names: tuple[str, ...], key: Callable[[str], str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        places.setdefault(key(name), []).append(index)
    return places


def find(name: str, names: Sequence[str], subject: str, noun: str = "column") -> int:
    """The one place of ``name``. An error begins with ``subject`` and offers the nearest name."""
    found = matches(name, names)
    if len(found) > 1:
        raise ValueError(f"{subject} {len(found)} {noun}s named {name!r}. Rename all but one.")
    if not found:
        guess = nearest(name, names)
        hint = f"Did you mean {guess!r}?" if guess else f"Its {noun}s are {listing(names)}."
        raise UnknownNameError(f"{subject} no {noun} {name!r}. {hint}")
    return found[0]


def unique(names: Sequence[str]) -> list[str]:
    """``names``, with ``_2``, ``_3`` and so on after those that came before."""
    taken: dict[str, None] = {}
    for name in names:
        numbered = (f"{name}_{n}" if n > 1 else name for n in range(1, len(taken) + 2))
        taken[next(candidate for candidate in numbered if candidate not in taken)] = None
    return list(taken)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(names: Sequence[str], limit: int = 12) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:limit])
    return shown + (f" and {len(names) - limit} more" if len(names) > limit else "")


def nearest(name: str, names: Sequence[str]) -> str | None:
    folded = {fold(other): other for other in names}
    longer = [other for other in folded if fold(name) in other]
    close = difflib.get_close_matches(fold(name), folded, n=1) or sorted(longer, key=len)
    return folded[close[0]] if close else None
