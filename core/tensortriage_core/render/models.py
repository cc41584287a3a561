"""A checked model as terminal text."""

from collections.abc import Iterator

from tensortriage_core.checking.reports import Report
from tensortriage_core.models.sizing import Fit
from tensortriage_core.render.terminal import Page, plain
from tensortriage_core.wording import format_bytes

LEFT_OUT = (
    "The sums count weights and one sequence's KV cache. They leave out activations, the CUDA context and other "
    "working memory, so keep 1 to 2 GiB spare, and more for images and video."
)


def report_as_text(report: Report, *, color: bool = False, width: int = 100) -> str:
    page = Page(color, width)
    lines = [page.paint(" ".join(plain(report.path).splitlines()), "1")]
    lines += page.section("Is", [", ".join(_facts(report))] if report.size_bytes is not None else [])
    lines += page.section("Memory", [" ".join(_memory(report.memory))] if report.role else [])
    for problem in report.problems:
        lines += page.section("Problem", [" ".join((problem.summary, *problem.because))], style="31")
        lines += page.section("Do", problem.steps, "#. ")
    return "\n".join(lines)


def _facts(report: Report) -> Iterator[str]:
    yield report.description or ("an unknown kind of model" if report.format else "no known model file")
    if report.format:
        yield " ".join(filter(None, (report.format, report.quant)))
    if count := report.parameters:
        scale, unit = (1e9, " billion") if count >= 1e9 else (1e6, " million") if count >= 1e6 else (1, "")
        yield f"{count / scale:,.{1 if unit else 0}f}{unit} parameters"
    yield format_bytes(report.size_bytes or 0)


def _memory(fit: Fit) -> Iterator[str]:
    if fit.weights_bytes is None or (fit.kv_cache_bytes is None and fit.fits is not False):
        return
    cache_bytes = fit.kv_cache_bytes
    cache = f", and the cache {format_bytes(cache_bytes)} at {fit.context:,} tokens" if cache_bytes else ""
    yield f"The weights take {format_bytes(fit.weights_bytes)}{cache}."
    if fit.context and fit.trained_context and fit.context > fit.trained_context:
        yield f"The model was made for only {fit.trained_context:,} tokens."
    if fit.available_bytes is None:
        yield "No NVIDIA card was found, so give --vram to see what fits."
        return
    yield f"That {'fits' if fit.fits else 'does not fit'} in {format_bytes(fit.available_bytes)}."
    if fit.max_context:
        yield f"A context of up to {fit.max_context:,} tokens {'fits' if fit.fits else 'would'}."
    if fit.gpu_layers:
        yield f"At {fit.context:,} tokens, {fit.gpu_layers} of its {fit.layers} layers fit on the GPU."
    elif fit.kv_cache_bytes is None:
        yield "It runs only if the program keeps part of it in RAM."
