"""Failures as HTTP replies, in the shape that OpenAI's clients read. None quotes what was sent."""

import json
from collections.abc import Mapping

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from olvido.errors import ForgottenError, InputError, ModelError, NoMatchError, OlvidoError, PlanChangedError

_STATUSES = {InputError: 400, ForgottenError: 409, PlanChangedError: 409, NoMatchError: 409, ModelError: 502}


class Cause(BaseModel):
    message: str
    type: str


class Problem(BaseModel):
    error: Cause


class Refusal(OlvidoError):
    """A request that the server itself turns down."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


def reply(status: int, message: str, kind: str, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps({"error": {"message": message, "type": kind}}), status, headers, "application/json")


def explain(request: Request | None, error: Exception) -> Response:
    if isinstance(error, Refusal):
        return reply(error.status, str(error), "Refusal", error.headers)
    if isinstance(error, HTTPException):
        return reply(error.status_code, error.detail, "Refusal", error.headers)
    if isinstance(error, RequestValidationError):
        # FastAPI's own reply repeats the input, and a proxy in front may log replies to failed requests.
        causes = (
            f"{'.'.join(str(part)[:40] for part in found['loc'][:2])}: {found['msg']}" for found in error.errors()[:5]
        )
        return reply(422, "; ".join(causes), "InputError")
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)
    return reply(status, str(error), type(error).__name__)
