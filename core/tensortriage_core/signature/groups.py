"""Groups events in memory, as the collector does in its database."""

from collections import defaultdict
from collections.abc import Iterable

from tensortriage_core.event import Event
from tensortriage_core.signature import signature_for, wording_of
from tensortriage_core.signature.matching import MAX_COMPARED, Wording, matching_group
from tensortriage_core.signature.stackless import group_by_message, is_borrowed, new_claims, own_keys


def group_numbers(events: Iterable[Event]) -> list[int]:
    """The group of each analysed event, numbered by the place of its first event."""
    numbers: list[int] = []
    by_key: dict[str, int] = {}
    by_site: defaultdict[str, list[tuple[Wording, int]]] = defaultdict(list)
    for event in events:
        signature = event.signature or signature_for(event)
        keys = own_keys(signature)
        number = next((by_key[key] for key in keys if key in by_key), None)
        wording = wording_of(event) if keys[0] not in by_key else None
        if wording and number is None:
            number = matching_group(wording, by_site[wording.site][-MAX_COMPARED:])
        if number is None:
            number = group_by_message(signature, by_key.get)
        numbers.append(number := len(numbers) if number is None else number)
        if is_borrowed(signature, number, by_key.get):
            continue
        if wording:
            by_site[wording.site].append((wording, number))
        new = [key for key in keys if key not in by_key and key not in signature.former_keys]
        by_key.update(dict.fromkeys([*new, *new_claims(signature, number, by_key.get)], number))
    return numbers
