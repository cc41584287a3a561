"""The one path that every event takes: scrub, facets, signature, diagnosis."""

from dataclasses import replace

from tensortriage_core.event import Event
from tensortriage_core.facets import facets_for
from tensortriage_core.fixes import Catalogue, builtin_catalogue
from tensortriage_core.local_facts import LocalFacts
from tensortriage_core.scrub import scrub
from tensortriage_core.signature import signature_for


def analyze(event: Event, catalogue: Catalogue | None = None, *, local: LocalFacts | None = None) -> Event:
    """Turn a source's raw event into the one that is shown, sent and stored. Doing it twice changes nothing.

    With `local`, the diagnoses name this machine's paths, so the result is only for the user's eyes.
    """
    stated, event = event.diagnoses, scrub(event)
    event = replace(event, facets=facets_for(event), signature=signature_for(event), diagnoses=stated)
    diagnoses = (builtin_catalogue() if catalogue is None else catalogue).diagnose(event, local)
    cause = {"cause": diagnoses[0].id} if diagnoses else {}
    return replace(event, diagnoses=diagnoses, facets=event.facets | cause)
