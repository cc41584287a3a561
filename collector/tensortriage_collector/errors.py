"""Refusals that a caller can act on, and the collector's own failure. Messages say what to do."""


class Refusal(Exception):
    pass


class Invalid(Refusal):
    """An argument cannot be used."""


class Outdated(Invalid):
    """What the caller saw has changed since, so its action might destroy what it never saw."""


class NotFound(Refusal):
    """The thing named does not exist, or belongs to another project."""


class NotStored(Exception):
    """An event tripped a bug of ours. This is no refusal: a sender deletes an event that is refused."""
