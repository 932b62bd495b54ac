"""Parse a new person's raw answers, which are written as the trial's log would hold them."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from traitmap.errors import InputError, format_unknown_name
from traitmap.tables import is_missing, normalize_name, parse_number
from traitmap.trials.data.visits import LIST_ITEM, get_list_item


class Answers:
    """One person's answers, by normalized name.

    Args:
        answers: The raw answers.
        levels: The valid labels of each categorical field.
    """

    def __init__(self, answers: Mapping[str, Any], levels: Mapping[str, list[str]]) -> None:
        self._levels = levels
        self._texts = {
            normalize_name(str(name)): "" if value is None else str(value).strip()
            for name, value in dict(answers).items()
        }

    def parse_feature(self, feature: str) -> float:
        """Return a feature's value, and raise `InputError` if its answer is missing or invalid."""
        name, _, level = (
            (feature, "", "") if normalize_name(feature) in self._texts else feature.partition("=")
        )
        name = name.strip()
        if is_missing(text := self._get_text(name)):
            raise InputError(f"The policy needs an answer for {name!r}. Give it as {name}=...")
        if level:
            label, known = normalize_name(text.removesuffix(".0")), self._levels.get(name, [level])
            if label not in map(normalize_name, known):
                raise InputError(format_unknown_name(name, text, known))
            return float(label == normalize_name(level))
        if (number := parse_number(text)) is None:
            raise InputError(f"The answer {text!r} for {name!r} is no number. Write it like 2.5.")
        return number

    def has_answer(self, field: str) -> bool:
        """Return whether `field` has a value. `none` is one only if it is a level of the field."""
        text = self._get_text(field)
        is_level = normalize_name(text) in map(normalize_name, self._levels.get(field, []))
        return is_level or not (is_missing(text) or normalize_name(text) == "none")

    def check_spelling(self, field: str, known_fields: Iterable[str]) -> None:
        """Raise `InputError` if `field` is absent and an unknown answer has a similar name."""
        known = {*map(normalize_name, known_fields)}
        known |= {name.partition("[")[0] for name in known}
        similar = difflib.get_close_matches(normalize_name(field), self._texts.keys() - known, n=1)
        if similar and normalize_name(field) not in self._texts:
            raise InputError(
                f"{format_unknown_name('answer', similar[0], [field])} If {field!r} has no answer, "
                f"give it as {field}=NA."
            )

    def _get_text(self, field: str) -> str:
        text = self._texts.get(normalize_name(field), "")
        if not text and (item := LIST_ITEM.fullmatch(field)):
            return get_list_item(int(item[2]), self._texts.get(normalize_name(item[1]), ""))
        return text
