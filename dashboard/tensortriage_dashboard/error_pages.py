"""Turns every failure into a page, or for the API into `{"error": ...}`."""

from flask import Flask, jsonify, make_response, redirect, render_template, request, url_for
from flask_wtf.csrf import CSRFError
from werkzeug import exceptions
from werkzeug.wrappers import Response

from tensortriage_collector import errors
from tensortriage_collector.counting.errors import CatchingUp, NoCounts
from tensortriage_collector.store import StoreUnavailable
from tensortriage_core.logs import LogTooLarge, NotText

RETRY_AFTER_S = 5

_STATUSES: dict[type[Exception], type[exceptions.HTTPException]] = {
    errors.Refusal: exceptions.BadRequest,
    errors.Outdated: exceptions.Conflict,
    errors.NotFound: exceptions.NotFound,
    LogTooLarge: exceptions.RequestEntityTooLarge,
    NotText: exceptions.UnprocessableEntity,
}


def handle_errors(app: Flask) -> None:
    app.register_error_handler(exceptions.HTTPException, _answer)
    app.register_error_handler(StoreUnavailable, _unavailable)
    app.register_error_handler(NoCounts, _no_counts)
    for kind in _STATUSES:
        app.register_error_handler(kind, _refuse)


def _refuse(error: Exception) -> Response:
    status = next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
    return _answer(status(str(error)))


def _unavailable(_: Exception) -> Response:
    problem = "The database does not answer. Nothing was changed; try again shortly."
    return _answer(exceptions.ServiceUnavailable(problem, retry_after=RETRY_AFTER_S))


def _no_counts(error: NoCounts) -> Response:
    response = _answer(exceptions.ServiceUnavailable(str(error)))
    if isinstance(error, CatchingUp):
        response.headers["Retry-After"] = response.headers["Refresh"] = str(RETRY_AFTER_S)
    return response


def _answer(error: exceptions.HTTPException) -> Response:
    status = error.code or 500
    if request.path.startswith("/api/"):
        response = jsonify(error=_explanation(error))
    elif status == 401 and not (request.authorization and request.authorization.type == "bearer"):
        wanted = request.full_path.rstrip("?") if request.method == "GET" and request.path != "/" else None
        return redirect(url_for("auth.login", next=wanted))
    else:
        # With no actor, the page asks nothing of the database, which may be what failed.
        alone = {"actor": None} if status >= 500 else {}
        response = make_response(render_template("admin/error.html", error=error, text=_explanation(error), **alone))
    response.status_code = status
    response.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
    return response


def _explanation(error: exceptions.HTTPException) -> str:
    if isinstance(error, CSRFError):
        return "This form is out of date, or came from another site. Go back, reload the page and send it again."
    if error.description != type(error).description:
        return str(error.description)
    if isinstance(error, exceptions.MethodNotAllowed):
        return f"This address does not take {request.method}. Use {', '.join(sorted(error.valid_methods or ()))}."
    if error.code == 413 and 0 < (request.content_length or 0) <= (request.max_content_length or 0):
        return f"A form holds up to {request.max_form_memory_size:,} bytes of text. Send a longer log as a file."
    return {
        404: "Nothing has this address. /api/v1/openapi.json lists the routes."
        if request.path.startswith("/api/")
        else "Nothing has this address. Check the link that led here.",
        413: f"The request is larger than the {request.max_content_length:,} bytes allowed here. Send less.",
        500: "tensortriage failed on this request. The server's log has the traceback; please report it.",
    }.get(error.code or 500, str(error.description))
