"""All that a group's installs tell of its cause and its cure."""

from dataclasses import dataclass

from sqlalchemy import Connection

from tensortriage_collector.fixes.maintainer_fixes import fixes_for_group
from tensortriage_collector.queries.fleet.breaks import broke_after
from tensortriage_collector.queries.fleet.cures import cures_in, record_of_fix
from tensortriage_collector.queries.fleet.findings import Break, Cure, FixRecord
from tensortriage_collector.queries.fleet.trails import with_tries
from tensortriage_collector.store.triage import with_merged


@dataclass(frozen=True, slots=True, kw_only=True)
class FleetReport:
    broke_after: tuple[Break, ...]
    cures: tuple[Cure, ...]
    fix_records: tuple[FixRecord, ...]


def fleet_report(connection: Connection, project_id: int, root_id: int) -> FleetReport:
    family = with_merged(connection, [root_id])
    tried = with_tries(connection, family)
    fixes = fixes_for_group(connection, project_id, root_id, None) if tried else []
    return FleetReport(
        broke_after=broke_after(connection, project_id, family),
        cures=cures_in(tried),
        fix_records=tuple(filter(None, (record_of_fix(it.id, it.markdown, tried) for it in fixes))),
    )
