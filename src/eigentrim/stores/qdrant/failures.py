"""What a failed request to Qdrant means, told from its status code, whatever carried it."""

from typing import Any

from grpc import RpcError
from qdrant_client.common.client_exceptions import ResourceExhaustedResponse
from qdrant_client.http.exceptions import UnexpectedResponse

from eigentrim.errors import StoreError

_GRPC_STATUSES = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "RESOURCE_EXHAUSTED": 429,
}


class Transient(StoreError):
    """It may or may not have been applied, and is worth sending again."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Refused(StoreError):
    """The request does not suit the collection, as happens when its layout has changed."""


class TooLarge(Refused):
    """Worth sending again in smaller pieces."""


class StaleLayout(Refused):
    """The server did not notice, but the request was made for another layout than it met."""


class NotFound(StoreError):
    """A collection, or a point."""


class Denied(StoreError):
    pass


class Answered(Exception):
    """A reply with a failing status, as a front that speaks HTTP itself got it."""

    def __init__(self, status: int, reply: Any) -> None:
        super().__init__(status)
        self.status, self.reply = status, reply


def kind_of_status(status: int) -> type[StoreError]:
    if status in (408, 429) or status >= 500:
        return Transient
    return {401: Denied, 403: Denied, 404: NotFound, 413: TooLarge}.get(status, Refused)


def kind_of(error: BaseException) -> type[StoreError]:
    if isinstance(error, StoreError):
        return type(error)
    if isinstance(error, Answered):
        return kind_of_status(error.status)
    if isinstance(error, UnexpectedResponse):
        return kind_of_status(error.status_code or 500)
    if isinstance(error, RpcError):
        return kind_of_status(_GRPC_STATUSES.get(error.code().name, 500))
    if isinstance(error, ResourceExhaustedResponse):
        return Transient
    # Embedded mode has no status codes, and our own refusals are ValueErrors too.
    if isinstance(error, KeyError):
        return NotFound
    if isinstance(error, ValueError | AssertionError):
        return NotFound if str(error).endswith("not found") else Refused
    return Transient
