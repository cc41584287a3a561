"""Cookies, CSRF tokens and the headers that keep a browser from running what a sender wrote."""

from flask import Flask, request
from flask_wtf import CSRFProtect
from werkzeug.wrappers import Response

from tensortriage_collector.accounts.logins import SESSION_LIFETIME
from tensortriage_collector.settings import Settings

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def secure(app: Flask, settings: Settings) -> None:
    https = settings.base_url.startswith("https:")
    app.config.update(
        SECRET_KEY=settings.secret,
        PERMANENT_SESSION_LIFETIME=SESSION_LIFETIME,
        SESSION_COOKIE_NAME="__Host-tensortriage" if https else "tensortriage",
        SESSION_COOKIE_HTTPONLY=True,
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=https,
        SESSION_REFRESH_EACH_REQUEST=False,
        WTF_CSRF_CHECK_DEFAULT=False,  # `access.guard` asks for the check, as it knows who came with a cookie
        WTF_CSRF_SSL_STRICT=False,  # it compares Referer with Host, which a proxy may rewrite
        WTF_CSRF_TIME_LIMIT=None,  # a token lasts as long as its session, so a page may stay open
    )
    CSRFProtect(app)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        if https:
            response.headers["Strict-Transport-Security"] = "max-age=31536000"
        if request.endpoint != "static":
            response.headers["Cache-Control"] = "no-store"
        return response
