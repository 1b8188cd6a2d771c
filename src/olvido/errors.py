"""Every deliberate failure. A message names the cause and the fix, and never quotes stored text."""


class OlvidoError(Exception):
    """The base of all of Olvido's errors."""


class InputError(OlvidoError):
    """An argument or a file was refused. Nothing was changed."""


class StoreError(OlvidoError):
    """The store could not be opened, read or written."""


class ForgottenError(OlvidoError):
    """A write was refused because it cites or restates something that has been forgotten."""


class PlanChangedError(OlvidoError):
    """The store no longer matches the plan that was approved. Nothing was erased."""


class NoMatchError(OlvidoError):
    """A forget with `expect_match` found nothing, or no such user. Nothing was erased, and no receipt signed."""


class ModelError(OlvidoError):
    """A language model or an embedder could not be loaded, or gave no usable result."""


class MissingExtraError(OlvidoError):
    """An optional dependency is not installed."""


class OlvidoWarning(UserWarning):
    """An input is unwise, or a part was left out. It comes before any change, so making it an error stops the call."""
