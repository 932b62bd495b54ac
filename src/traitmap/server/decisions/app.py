"""The routes of the decision service. Each calls one method of the coach."""

import logging
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from traitmap.coaching.base import BaseCoach
from traitmap.coaching.errors import ConflictError, DatabaseError, NotFoundError
from traitmap.errors import InputError, TraitmapError
from traitmap.server.decisions import schemas
from traitmap.server.decisions.batching import CallBatcher, OverloadError
from traitmap.server.decisions.logs import log_event
from traitmap.server.decisions.middleware import RequestGuard
from traitmap.server.guard import create_error_response

_STATUS_BY_ERROR = {NotFoundError: 404, ConflictError: 409, InputError: 422, OverloadError: 503}
_ERROR_DESCRIPTIONS = {
    400: "The body is malformed.",
    401: "The bearer token is missing or wrong.",
    403: "The service has no token, and the Host header is not a loopback host.",
    404: "The decision or the person is not stored.",
    408: "The body took too long to arrive.",
    409: "The decision has a different outcome.",
    413: "The body is too large.",
    415: "The body is not declared as JSON.",
    422: "A value is invalid. Nothing was stored.",
    503: "The database is unavailable, or the service is overloaded. Repeat the request.",
}
_BODY_ERRORS = (400, 408, 413, 415)


def create_app(coach: BaseCoach, *, token: str | None = None) -> FastAPI:
    """Build the decision service's ASGI application.

    Args:
        coach: A `Coach` or a `FeatureCoach`. Its decisions are durable if it has a database.
        token: The bearer token that /v1 requires. Without one, a request's Host header must be a
            loopback host.

    Returns:
        The application.
    """
    app = FastAPI(
        title="traitmap decision service",
        version=version("traitmap"),
        docs_url=None,  # These pages load scripts from other hosts.
        redoc_url=None,
        redirect_slashes=False,
    )
    _add_routes(app, coach)
    app.add_middleware(RequestGuard, token=token)
    app.exception_handler(RequestValidationError)(_handle_invalid_body)
    for error_type in (*_STATUS_BY_ERROR, DatabaseError):
        app.exception_handler(error_type)(_handle_error)
    if token:
        schema = app.openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
        schema["paths"]["/healthz"]["get"]["security"] = []
    return app


def _add_routes(app: FastAPI, coach: BaseCoach) -> None:
    submit = CallBatcher(coach).submit

    @app.post("/v1/decisions", **_describe_route(schemas.RecommendationResponse, *_BODY_ERRORS))
    async def create_decision(body: schemas.DecisionRequest) -> Any:
        """Decide what to offer. A repeated `request_id` returns the same decision."""
        return await submit(lambda: coach.recommend(**vars(body)), person_id=body.person)

    @app.post(
        "/v1/decisions/{decision_id}/outcome",
        **_describe_route(schemas.DecisionResponse, 404, 409, *_BODY_ERRORS),
    )
    async def record_outcome(decision_id: str, body: schemas.OutcomeRequest) -> Any:
        """Record a decision's outcome, at any later time. A repeat changes nothing."""

        def record_and_describe() -> dict[str, Any]:
            coach.record_outcome(decision_id, **vars(body))
            return coach.get_decision(decision_id)

        return await submit(record_and_describe, decision_id=decision_id)

    @app.get("/v1/decisions/{decision_id}", **_describe_route(schemas.DecisionResponse, 404))
    async def get_decision(decision_id: str) -> Any:
        """Return a decision, with its time and its outcome."""
        return await submit(lambda: coach.get_decision(decision_id), decision_id=decision_id)

    @app.get("/v1/people/{person:path}", **_describe_route(schemas.PersonResponse, 404))
    async def export_person(person: str) -> Any:
        """Return a person's posterior and decisions."""
        return await submit(lambda: coach.export_person(person), person_id=person)

    @app.delete("/v1/people/{person:path}", **_describe_route(schemas.ErasureResponse))
    async def erase_person(person: str) -> Any:
        """Erase a person, and subtract their evidence from what is shared. It may be repeated."""
        count = await submit(lambda: coach.erase_person(person), person_id=person)
        return {"erased_decisions": count}

    @app.get("/healthz", response_model=schemas.HealthResponse)
    async def check_health() -> Any:
        """Check that a database transaction commits."""
        return await submit(schemas.HealthResponse)


def _describe_route(response_model: type, *statuses: int) -> dict[str, Any]:
    """Return a route's options, with the error `statuses` that it has besides the common ones."""
    responses = {
        status: {"model": schemas.ErrorResponse, "description": _ERROR_DESCRIPTIONS[status]}
        for status in sorted([401, 403, 422, 503, *statuses])
    }
    return {"response_model": response_model, "responses": responses}


async def _handle_error(_: Request, error: TraitmapError) -> Response:
    if isinstance(error, DatabaseError):
        log_event("database_error", logging.ERROR, message=str(error))
        return create_error_response(503, "The database is unavailable. Repeat the request.")
    status = next(code for kind, code in _STATUS_BY_ERROR.items() if isinstance(error, kind))
    return create_error_response(status, str(error))


async def _handle_invalid_body(_: Request, error: RequestValidationError) -> Response:
    problems = [f"{'.'.join(map(str, issue['loc']))}: {issue['msg']}." for issue in error.errors()]
    return create_error_response(422, str(InputError(*problems)))
