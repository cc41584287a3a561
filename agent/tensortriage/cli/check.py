"""`tensortriage check`: say what model files are, and whether they would load."""

import gc
import json
import os
import shutil
import sys
from collections.abc import Sequence

import click

from tensortriage.evidence.model_check import check_here
from tensortriage_core.models.cache import MAX_CONTEXT
from tensortriage_core.render.models import LEFT_OUT, report_as_text

_MAX_WIDTH = 100
_MAX_VRAM_GIB = 100_000
_MANY = 20  # models, from which progress is shown


def _gib_in_bytes(context: click.Context, parameter: click.Parameter, value: float | None) -> int | None:
    if value is not None and not 0 <= value <= _MAX_VRAM_GIB:
        raise click.BadParameter("Give the memory in GiB, as in 12 or 7.5.")
    return None if value is None else round(value * 2**30)


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each model.")
@click.option("--context", type=click.IntRange(1, MAX_CONTEXT), metavar="N", help="Tokens to size the KV cache for.")
@click.option("--vram", type=float, metavar="GIB", callback=_gib_in_bytes, help="In place of the GPU's free memory.")
def check(paths: Sequence[str], as_json: bool, context: int | None, vram: int | None) -> None:
    """Say what model files are, whether they are whole and in the right folder, and whether they fit.

    PATH is a file, a model's folder or a whole tree. Only headers are read. The exit status is 1 if any has a problem.
    """
    width, totals, faulty, sized = min(shutil.get_terminal_size().columns, _MAX_WIDTH), list[int](), 0, False
    # On a terminal the reports themselves show the progress.
    shows_progress = sys.stderr.isatty() and not sys.stdout.isatty()
    gc.set_threshold(100_000)  # Headers make many small objects, and few cycles.
    reports = check_here(paths, context=context, vram_bytes=vram, on_found=totals.append)
    for done, report in enumerate(reports, 1):
        faulty, sized = faulty + bool(report.problems), sized or report.memory.fits is not None
        counter = f"[{done}/{totals[0]}] " if totals[0] >= _MANY else ""
        if as_json:
            click.echo(json.dumps(report.to_dict()))
        else:
            click.echo(counter + report_as_text(report, color=not os.environ.get("NO_COLOR"), width=width) + "\n")
        if counter and shows_progress:
            click.echo(f"\r{counter}", err=True, nl=done == totals[0])
    if not as_json:
        click.echo(f"Checked {totals[0]:,}; {faulty or 'none'} {'have' if faulty > 1 else 'has'} a problem.")
        if sized:
            click.echo(click.wrap_text(LEFT_OUT, width))
    sys.exit(1 if faulty else 0)
