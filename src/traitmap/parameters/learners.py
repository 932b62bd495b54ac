"""The parameters of the built-in learners, in the order in which their rules read them."""

from dataclasses import replace

from traitmap.parameters.specs import ParameterSpec, Prior
from traitmap.parameters.traits import TRAITS


def _specify_fraction(
    name: str, meaning: str, default: float | None, median: float
) -> ParameterSpec:
    prior = Prior(median, 0.8, 0.0, 1.0)
    return ParameterSpec(
        name, meaning, default=default, low=0, high=1, transform="logit", prior=prior
    )


_RATES = (
    _specify_fraction("learning_rate", "the fraction of a surprise that is learned", 0.3, 0.3),
    _specify_fraction(
        "loss_learning_rate", "the learning rate after a worse outcome than expected", None, 0.3
    ),
)
Q_LEARNING_SPECS = (
    *_RATES,
    TRAITS["discount"],
    _specify_fraction("trace", "the credit that passes back to each earlier decision", 0.0, 0.5),
    _specify_fraction("forgetting", "how fast the values of unchosen actions fade", 0.0, 0.15),
    ParameterSpec(
        "initial_value",
        "the value of an action that is new or forgotten",
        default=0.0,
        prior=Prior(0.0, 0.5),  # A fit rescales it to the logged rewards.
    ),
    ParameterSpec(
        "counterfactual_weight",
        "how much of what the chosen action gains the other actions lose",
        default=0.0,
        low=-1,
        high=1,
        prior=Prior(0.0, 0.4, -1.0, 1.0),
    ),
    _specify_fraction("kernel_rate", "how fast a habit follows recent choices", 0.2, 0.2),
    ParameterSpec(
        "kernel_weight",
        "the bonus in log odds for a fully formed habit",
        default=0.0,
        prior=Prior(0.0, 1.5),
    ),
    ParameterSpec(
        "kernel_offset",
        "how much stronger habits are after an episode's first decision",
        default=0.0,
        prior=Prior(0.0, 1.0),
    ),
    ParameterSpec(
        "surprise_weight",
        "the bonus in log odds for repeating an action, per unit of its last prediction error",
        default=0.0,
        prior=Prior(0.0, 1.0),  # A fit rescales it to the logged rewards.
    ),
)
HYBRID_SPECS = (
    *Q_LEARNING_SPECS,
    _specify_fraction("model_weight", "the weight of planning against learned values", 0.5, 0.5),
)
CONFIDENCE_LEARNER_SPECS = (
    replace(_RATES[0], default=0.1, prior=Prior(0.1, 0.8, 0.0, 1.0)),
    replace(_RATES[1], prior=Prior(0.1, 0.8, 0.0, 1.0)),
    TRAITS["discount"],
    replace(TRAITS["confidence"], meaning="the believed probability of success, at the start"),
)
LEARNER_CHOICE_TRAITS = {name: TRAITS[name] for name in ("rationality", "lapse", "perseveration")}
