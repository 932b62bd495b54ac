"""Detect misspelled state names, which would otherwise become separate states.

A misspelled destination has no actions and looks terminal. A misspelled source has no incoming
transition and takes an action away from the state that was meant.
"""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import takewhile

_MIN_EDITED_LENGTH = 4  # Shorter names often differ by one character on purpose.
_MIN_LONG_LENGTH = 6  # In shorter names, a substitution often gives another word: last, lost.
_MAX_ORPHAN_COUNT = 3  # A table with more orphans enumerates a state space.
_MAX_INDEX_DIGITS = 6
_MAX_FUZZY_COMPARISONS = 5_000
_ORPHAN_SIMILARITY = 0.6
_LONG_NAME_SIMILARITY = 0.85

_NUMBER = r"(?:(?<!\w)-)?\d+(?:\.\d+)?"
_TOKEN = re.compile(rf"{_NUMBER}|[^\s_.,;:\-\u2010-\u2015\u0300-\u036f\u200b-\u200d]")
_NOT_NONZERO_DIGITS = re.compile(r"[^1-9]+")
_NUMBERS = re.compile(_NUMBER)
# An index in a series: the 3 of week 3, the b of stage_b or stageB, the II of phase II.
_LETTER_INDEX = re.compile(r"(?<![^\W\d_])(?:[^\W\d_]|[IVXivx]{2,4})(?![^\W\d_])|(?<=[a-z])[A-Z]$")
_KEYBOARD_ROWS = ("1234567890", "qwertyuiop", "asdfghjkl", "zxcvbnm")
_KEY_POSITIONS = {
    key: (row, column + row / 2)
    for row, keys in enumerate(_KEYBOARD_ROWS)
    for column, key in enumerate(keys)
}
_HOMOGLYPHS = ({"1", "l"}, {"1", "i"}, {"0", "o"})

Tokens = tuple[str, ...]


def find_misspelled_terminals(
    successors: Mapping[str, Collection[str]], terminals: Collection[str], starts: Collection[str]
) -> dict[str, str]:
    """Find the states that are terminal only because their name is misspelled.

    Args:
        successors: The destinations of each state that has actions.
        terminals: The destinations that have no actions and were not declared terminal.
        starts: The start states.

    Returns:
        The state that was probably meant, by misspelled name.
    """
    matches: dict[str, str] = {}
    for name, candidate in find_similar_names(terminals, [*successors, *terminals]):
        if matches.get(candidate) != name:
            matches.setdefault(name, candidate)
    series: dict[str, dict[str, str]] = defaultdict(dict)
    for state in successors if any(map(_NUMBERS.search, terminals)) else ():
        series[_mask_numbers(state)][_join_numbers(state)] = state
    for name in terminals:
        if member := _find_series_typo(name, series[_mask_numbers(name)]):
            matches.setdefault(name, member)
    orphans = find_orphans(successors, starts)
    for orphan in orphans if len(orphans) <= _MAX_ORPHAN_COUNT else ():
        reachable = find_reachable(successors, [orphan])
        for name in terminals:
            if series[_mask_numbers(name)]:
                # An orphan that leads to the end of its own series is an alternative start.
                if _mask_numbers(name) == _mask_numbers(orphan) and name not in reachable:
                    matches.setdefault(name, orphan)
            elif _resembles_orphan(name, orphan):
                matches[name] = orphan
    return matches


def find_misspelled_sources(
    actions: Mapping[str, Collection[str]], orphans: Collection[str]
) -> dict[str, str]:
    """Find the states without incoming transitions whose actions belong to a similar state.

    Args:
        actions: The actions of each state that has any.
        orphans: The states without incoming transitions.

    Returns:
        The state that was probably meant, by misspelled name.
    """
    return {
        name: candidate
        for name, candidate in find_similar_names(orphans, actions)
        if set(actions[name]).isdisjoint(actions[candidate])
    }


def find_orphans(successors: Mapping[str, Collection[str]], starts: Collection[str]) -> list[str]:
    """Return the states in `successors` that are not in `starts` and that no other state enters."""
    entered = {to for state, targets in successors.items() for to in targets if to != state}
    return [state for state in successors if state not in entered and state not in starts]


def find_reachable(successors: Mapping[str, Collection[str]], starts: Iterable[str]) -> set[str]:
    """Return the states that can be reached from `starts`, these included."""
    stack = list(starts)
    reachable = set(stack)
    while stack:
        for state in successors.get(stack.pop(), ()):
            if state not in reachable:
                reachable.add(state)
                stack.append(state)
    return reachable


def find_similar_names(
    names: Collection[str], candidates: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield each (name, candidate) that differs by a typo, in time linear in the name count."""
    if not names:
        return
    # Two names within one edit have a variant with at most one deletion in common.
    index: dict[Tokens, list[str]] = defaultdict(list)
    for name in names:
        for variant in _list_deletions(_tokenize_name(name)):
            index[variant].append(name)
    compare_all = len(names) * len(candidates) <= _MAX_FUZZY_COMPARISONS
    number_keys = set(map(_get_number_key, names))
    for candidate in candidates:
        if not compare_all and _get_number_key(candidate) not in number_keys:
            continue
        variants = _list_deletions(_tokenize_name(candidate))
        neighbors = names if compare_all else [n for v in variants for n in index.get(v, ())]
        for name in dict.fromkeys(neighbors):
            if name != candidate and _is_typo(name, candidate):
                yield name, candidate


def _tokenize_name(name: str) -> Tokens:
    """Split a name into characters and whole numbers, without case, accents or separators."""
    tokens = _TOKEN.findall(unicodedata.normalize("NFKD", name).casefold())
    return tuple(token.lstrip("0") or "0" for token in tokens)


def _get_number_key(name: str) -> str:
    """Return the nonzero digits of `name`, which a misspelling of its letters leaves unchanged."""
    return _NOT_NONZERO_DIGITS.sub("", name)


def _list_deletions(tokens: Tokens) -> list[Tokens]:
    """Return `tokens`, and `tokens` without each character. Numbers stay, to keep series apart."""
    deletable = (index for index, token in enumerate(tokens) if not token[-1].isdigit())
    return [tokens, *(tokens[:index] + tokens[index + 1 :] for index in deletable)]


def _is_typo(name: str, candidate: str) -> bool:
    first, second = _tokenize_name(name), _tokenize_name(candidate)
    if first == second:
        return bool(first)
    length = max(len(first), len(second))
    if length < _MIN_EDITED_LENGTH or _mask_indices(name) == _mask_indices(candidate):
        return False
    short, long = sorted(_strip_common_affixes(first, second), key=len)
    if len(short) == len(long) == 1:
        return _is_mistyped_key(short[0], long[0], length)
    if any(token[-1].isdigit() for token in short + long):
        return False
    if not short and len(long) == 1:  # "plan b" extends "plan" on purpose.
        return _LETTER_INDEX.findall(name) == _LETTER_INDEX.findall(candidate)
    if len(short) == 2 and short == long[::-1]:
        return True
    similarity = difflib.SequenceMatcher(None, first, second).ratio()
    # Two edits in a long name. A replaced prefix, as in "increased" and "decreased", is no typo.
    is_aligned = len(long) - len(short) <= 1 and first[0] == second[0]
    return is_aligned and similarity >= _LONG_NAME_SIMILARITY


def _strip_common_affixes(first: Tokens, second: Tokens) -> tuple[Tokens, Tokens]:
    for _ in ("prefix", "suffix"):
        count = len(list(takewhile(bool, map(str.__eq__, first, second))))
        first, second = first[count:][::-1], second[count:][::-1]
    return first, second


def _is_mistyped_key(first: str, second: str, name_length: int) -> bool:
    if first[-1].isdigit() and second[-1].isdigit():
        return False
    if {first, second} in _HOMOGLYPHS:
        return True
    if name_length >= _MIN_LONG_LENGTH and first.isalpha() and second.isalpha():
        return True
    if first not in _KEY_POSITIONS or second not in _KEY_POSITIONS:
        return False
    offsets = zip(_KEY_POSITIONS[first], _KEY_POSITIONS[second], strict=True)
    return all(abs(one - other) <= 1 for one, other in offsets)


def _resembles_orphan(name: str, orphan: str) -> bool:
    """Apply a looser test than `_is_typo`, since an orphan is itself evidence of a typo."""
    first, second = "".join(_tokenize_name(name)), "".join(_tokenize_name(orphan))
    if sorted(first) == sorted(second):
        return True
    is_abbreviation = len(first) > 2 and second.startswith(first)
    similarity = difflib.SequenceMatcher(None, first, second).ratio()
    return is_abbreviation or similarity >= _ORPHAN_SIMILARITY


def _mask_numbers(name: str) -> str:
    return _NUMBERS.sub("0", name)


def _mask_indices(name: str) -> str:
    return _LETTER_INDEX.sub("\0", _mask_numbers(name)).casefold()


def _find_series_typo(name: str, series: Mapping[str, str]) -> str | None:
    """Return the member of which `name` doubles or swaps a digit, as week 22 does of week 2.

    `series` gives the members by their digits. A name next to a member continues the series.
    """
    digits = _join_numbers(name)
    if not digits.isdecimal() or len(digits) > _MAX_INDEX_DIGITS or name == digits:
        return None
    if any(str(int(digits) + offset) in series for offset in (-1, 1)):
        return None
    for index in range(len(digits) - 1):
        first, second = digits[index], digits[index + 1]
        corrected = digits[:index] + (first if first == second else second + first)
        if member := series.get(corrected + digits[index + 2 :]):
            return member
    return None


def _join_numbers(name: str) -> str:
    return " ".join(_NUMBERS.findall(name))
