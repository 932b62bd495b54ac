"""The bodies of requests and responses, as OpenAPI shows them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from traitmap.coaching.state.database.transaction import MAX_ID_LENGTH

Name = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
State = str | dict[str, str]


class _RequestBody(BaseModel):
    # A misspelled `available` or `delivered` must not be ignored.
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class DecisionRequest(_RequestBody):
    """A request for a decision."""

    person: Name = Field(description="The person's ID. Use a pseudonym.")
    request_id: Name = Field(description="An idempotency key, unique for this person.")
    state: State | None = Field(None, description="The state's name, or its variables.")
    features: dict[str, float | str | None] | None = Field(
        None, description="The study's features, or the prior's covariates."
    )
    allowed: list[str] | None = Field(None, description="The interventions that may be offered.")
    available: bool = Field(True, description="False if the person must get no intervention.")


class OutcomeRequest(_RequestBody):
    """What followed a decision."""

    action: str | None = Field(None, description="What the person did at the step.")
    next_state: State | None = Field(None, description="The state to which the action led.")
    behavior: str | None = Field(None, description="The behavior in the episode.")
    steps: list[tuple[State, str]] | None = Field(None, description="[state, action] pairs.")
    outcomes: dict[str, float | None] | None = Field(None, description="The study's outcomes.")
    delivered: bool = Field(True, description="False if the offer did not reach the person.")


class RecommendationResponse(BaseModel):
    """A decision, which is committed to the database."""

    decision_id: str
    intervention: str
    probability: float = Field(description="The probability with which it was selected.")
    reason: str


class DecisionResponse(RecommendationResponse):
    """A decision with its context and its outcome."""

    person: str
    request_id: str | None
    time: str | None = Field(description="ISO 8601, in UTC. Null if imported from version 1.")
    state: str | None
    features: dict[str, float | str]
    available: bool
    allowed: list[str] = Field(description="The interventions that could be selected.")
    restriction: Literal["unavailable", "budget"] | None
    probabilities: dict[str, float]
    chance: float | None = Field(description="The predicted probability of the target.")
    unaided_chance: float | None = Field(description="The same with no intervention.")
    outcome: dict[str, Any] | None


class PersonResponse(BaseModel):
    """What is known about a person."""

    person: str
    posterior: dict[str, Any]
    decisions: list[DecisionResponse]


class ErasureResponse(BaseModel):
    """The result of an erasure."""

    erased_decisions: int


class HealthResponse(BaseModel):
    """The service can reach its database."""

    status: Literal["ok"] = "ok"


class ErrorResponse(BaseModel):
    """The cause of an error, and its remedy."""

    detail: str
