"""The one spelling of an event's id, for storing it and for looking it up."""

import hashlib
import re

_HEX_ID = re.compile("[0-9a-f]{32}")


def canonical_id(sent: str) -> str:
    """32 lower-case hex digits. A UUID only loses its dashes; any other text gives the same digits each time."""
    plain = sent.replace("-", "").lower()
    if _HEX_ID.fullmatch(plain):
        return plain
    return hashlib.blake2b(sent.encode(errors="replace"), digest_size=16).hexdigest()
