"""The built-in learners, with the traits that `fit` estimates for each by default."""

from traitmap.agents.learning import confidence, hybrid, q_learning
from traitmap.agents.learning.learner import Learner
from traitmap.parameters import AGENT_TRAITS, LEARNER_CHOICE_TRAITS


def _list_default_traits(name: str) -> list[str]:
    """Return all parameters but the discount, which choices hardly tell from the trace."""
    return [trait for trait in (*AGENT_TRAITS[name], *LEARNER_CHOICE_TRAITS) if trait != "discount"]


LEARNERS = tuple(
    learner_class(
        name,
        module.update,
        list(AGENT_TRAITS[name].values()),
        default_traits,
        prepare=module.prepare,
        table_count=module.TABLE_COUNT,
    )
    for learner_class, name, module, default_traits in (
        (Learner, "q_learning", q_learning, _list_default_traits("q_learning")),
        (hybrid.Hybrid, "hybrid", hybrid, _list_default_traits("hybrid")),
        (
            confidence.ConfidenceLearner,
            "confidence_learner",
            confidence,
            ("discount", "confidence", "learning_rate", "loss_learning_rate"),
        ),
    )
)
