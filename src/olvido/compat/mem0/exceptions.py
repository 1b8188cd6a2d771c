"""The exceptions that mem0's `Memory` raises, by its names. Each is also the Olvido error that caused it."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from olvido import errors

P = ParamSpec("P")
R = TypeVar("R")


class MemoryError(errors.OlvidoError):
    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message, self.error_code, self.suggestion = message, type(self).__name__, None
        self.details: dict[str, Any] = {}
        self.debug_info: dict[str, Any] = {}


class ValidationError(MemoryError, errors.InputError, ValueError):
    pass


class MemoryNotFoundError(ValidationError):
    pass


class DatabaseError(MemoryError, errors.StoreError):
    pass


class EmbeddingError(MemoryError, errors.ModelError):
    pass


ConfigurationError, VectorStoreError, LLMError = ValidationError, DatabaseError, EmbeddingError
_THEIRS = {errors.InputError: ValidationError, errors.StoreError: DatabaseError, errors.ModelError: EmbeddingError}


def as_theirs(call: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(call)
    def calling(*arguments: P.args, **named: P.kwargs) -> R:
        try:
            return call(*arguments, **named)
        except MemoryError:
            raise
        except tuple(_THEIRS) as error:
            raise next(kind for ours, kind in _THEIRS.items() if isinstance(error, ours))(str(error)) from None

    return calling
