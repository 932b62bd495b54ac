"""Group commit: requests that arrive during one transaction share the next one."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from traitmap.coaching.base import BaseCoach
from traitmap.errors import TraitmapError

Value = TypeVar("Value")

MAX_QUEUE_LENGTH = 2000
_MAX_BATCH_SIZE = 64


class OverloadError(TraitmapError):
    """Too many requests are waiting."""


@dataclass(slots=True)
class _Call:
    function: Callable[[], Any]
    person_id: str | None
    decision_id: str | None
    future: asyncio.Future[Any]


class CallBatcher:
    """Runs calls of a coach off the event loop. No call returns before its batch is committed."""

    def __init__(self, coach: BaseCoach) -> None:
        self._coach = coach
        self._queue: list[_Call] = []
        self._task: asyncio.Task[None] | None = None

    async def submit(
        self,
        function: Callable[[], Value],
        *,
        person_id: str | None = None,
        decision_id: str | None = None,
    ) -> Value:
        """Return the result of `function`, which uses the given person or decision."""
        if len(self._queue) >= MAX_QUEUE_LENGTH:
            raise OverloadError(f"{MAX_QUEUE_LENGTH:,} requests are waiting. Retry later.")
        future = asyncio.get_running_loop().create_future()
        self._queue.append(_Call(function, person_id, decision_id, future))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain_queue())
        return await future

    async def _drain_queue(self) -> None:
        while self._queue:
            batch, self._queue = self._queue[:_MAX_BATCH_SIZE], self._queue[_MAX_BATCH_SIZE:]
            results = await asyncio.to_thread(self._run_batch, batch)
            for call, result in zip(batch, results, strict=True):
                if call.future.cancelled():
                    continue
                if isinstance(result, Exception):
                    call.future.set_exception(result)
                else:
                    call.future.set_result(result)

    def _run_batch(self, batch: list[_Call]) -> list[Any]:
        """Return each call's result or exception. A call that raises has changed nothing."""
        people = [call.person_id for call in batch if call.person_id is not None]
        decision_ids = [call.decision_id for call in batch if call.decision_id is not None]
        try:
            with self._coach.batch_calls(people, decision_ids):
                return [_capture_exception(call.function) for call in batch]
        except Exception as error:
            return [error] * len(batch)


def _capture_exception(function: Callable[[], Any]) -> Any:
    try:
        return function()
    except Exception as error:
        return error
