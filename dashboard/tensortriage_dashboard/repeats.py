"""Makes a double click count once: a form that arrives again gets the answer that it got the first time.

A browser drops the first answer when the button is pressed again, so the second must bring its cookie and its message.
"""

import threading
import time
from dataclasses import dataclass, field
from typing import Any

from flask import Flask, g, redirect, request, session
from werkzeug.wrappers import Response

from tensortriage_collector.accounts.credentials import digest, new_secret
from tensortriage_dashboard.access import SESSION_KEY

REMEMBER_S = 30
MAX_REMEMBERED = 1000


@dataclass(slots=True)
class _Answer:
    senders: set[str]
    made_at: float = field(default_factory=time.monotonic)
    ready: threading.Event = field(default_factory=threading.Event)
    location: str | None = None  # None unless the form was carried out
    session: dict[str, Any] = field(default_factory=dict)


class Repeats:
    """Each form on a page holds its own `form_id`. One process remembers the answers that it gave."""

    def __init__(self, app: Flask) -> None:
        self._answers: dict[str, _Answer] = {}
        self._lock = threading.Lock()
        app.add_template_global(new_secret, "form_id")
        app.before_request(self._answer_again)
        app.after_request(self._remember)

    def _answer_again(self) -> Response | None:
        is_form = request.blueprint != "api" and request.mimetype == "application/x-www-form-urlencoded"
        if not is_form or "form_id" not in request.form:
            return None
        key, own = digest(ascii((request.full_path, request.form))), _Answer(_sender())
        with self._lock:
            recent = list(self._answers.items())[-MAX_REMEMBERED:]
            self._answers = {other: it for other, it in recent if own.made_at - it.made_at < REMEMBER_S}
            first = self._answers.setdefault(key, own)
        if first is own:
            g.answer = own
        elif first.ready.wait(REMEMBER_S) and first.location and first.senders & own.senders:
            session.clear()
            session.update(first.session)
            return redirect(first.location, 303)
        return None

    def _remember(self, response: Response) -> Response:
        if answer := g.get("answer"):
            if response.status_code == 303:
                answer.location, answer.session = response.location, dict(session)
                answer.senders |= _sender()
            answer.ready.set()
        return response


def _sender() -> set[str]:
    """What only this browser holds. Signing in changes it, between the first click and the second."""
    return {session[name] for name in ("csrf_token", SESSION_KEY) if name in session}
