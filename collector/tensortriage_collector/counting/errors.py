"""Why a page has no counts just now. Each message is for the person who asked."""


class NoCounts(Exception):
    """Nothing is lost: the database has every event."""


class CatchingUp(NoCounts):
    """Asking again shortly will work."""
