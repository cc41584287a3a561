"""The heat map of two facets, and the page of one facet's value, such as a GPU or a format."""

from dataclasses import replace

from flask import render_template, request

from tensortriage_collector import queries
from tensortriage_collector.errors import NotFound
from tensortriage_core.facets import FACETS, normalize
from tensortriage_dashboard.access import requires
from tensortriage_dashboard.arguments import read_filters
from tensortriage_dashboard.charts.heat import heat_map
from tensortriage_dashboard.charts.trend import daily_plot
from tensortriage_dashboard.context import services

TOP_GROUPS = 10


@requires("viewer")
def matrix(project_id: int) -> str:
    store, where = services().store, read_filters(request.args)
    rows, columns = request.args.get("rows") or "gpu", request.args.get("columns") or "format"
    with queries.at_one_moment(store, project_id):
        found = queries.matrix(store, project_id, rows, columns, where)
        counts = queries.facet_counts(store, project_id, where)
    return render_template(
        "matrix.html",
        heat=heat_map(found, request.args.get("show")),
        complete_from=found.complete_from,
        counts=counts,
        rows=rows,
        columns=columns,
    )


@requires("viewer")
def facet_value(project_id: int, facet: str, value: str) -> str:
    if facet not in FACETS:
        raise NotFound(f"There is no such facet. The facets are {', '.join(FACETS)}.")
    store, known = services().store, normalize(facet, value)
    where = read_filters(request.args)
    where = replace(where, facets={**where.facets, facet: [known]})
    columns = "gpu" if facet == "format" else "format"
    with queries.at_one_moment(store, project_id):
        summary = queries.summary(store, project_id, where)
        page = queries.list_groups(store, project_id, replace(where, status="open"), limit=TOP_GROUPS)
        found = queries.matrix(store, project_id, facet, columns, where)
    return render_template(
        "facet_value.html",
        facet=facet,
        value=known,
        summary=summary,
        trend=daily_plot(summary.days),
        page=page,
        columns=columns,
        heat=heat_map(found, request.args.get("show")),
    )
