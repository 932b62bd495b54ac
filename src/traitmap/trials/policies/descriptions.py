"""Put states, actions and probabilities into words."""

from collections.abc import Collection, Mapping

from traitmap.trials.data.features import format_indicator_name, get_field_name


def format_action(name: str) -> str:
    """Return an action's name for a sentence: `action 1`, or `"walk"`."""
    return f"action {name}" if name.isdigit() else f'"{name}"'


def format_probability(probability: float) -> str:
    """Return a percentage that never claims certainty."""
    return "over 99%" if probability > 0.99 else f"{probability:.0%}"


def describe_bits(
    is_set: Mapping[str, bool],
    levels: Mapping[str, list[str]],
    optional_fields: Collection[str],
    binary_features: Collection[str],
) -> str:
    """Return one phrase for each field behind the features in `is_set`, or "everyone"."""
    indicators = {format_indicator_name(field): field for field in optional_fields}
    bits_by_field: dict[str, dict[str, bool]] = {}
    for feature, bit in is_set.items():
        bits = bits_by_field.setdefault(
            indicators.get(feature) or get_field_name(feature, levels), {}
        )
        if feature not in indicators:
            bits[feature] = bit
    phrases = []
    for field, bits in bits_by_field.items():
        is_missing = is_set.get(format_indicator_name(field))
        if is_missing or not bits:
            phrases.append(f"{field} {'missing' if is_missing else 'answered'}")
            continue
        is_high = any(bits.values())
        # A missing answer sets the bit to 0.
        suffix = " or missing" * (field in optional_fields and is_missing is None and not is_high)
        if field not in bits:
            phrases.append(_describe_levels(field, bits, levels[field]) + suffix)
        elif field in binary_features:
            phrases.append(f"{field} = {is_high:d}{suffix}")
        else:
            phrases.append(f"{'high' if is_high else 'low'}{suffix} {field}")
    return ", ".join(phrases) or "everyone"


def _describe_levels(field: str, bits: Mapping[str, bool], levels: list[str]) -> str:
    """Describe a categorical field from the bits of its indicators, such as `place=home`."""
    is_set = {feature.partition("=")[2].strip(): bit for feature, bit in bits.items()}
    if selected := [level for level, bit in is_set.items() if bit]:
        return f"{field} = {' and '.join(selected)}"
    others = [level for level in levels if level not in is_set]
    return f"{field} = {others[0]}" if len(others) == 1 else f"{field} not {' or '.join(is_set)}"
