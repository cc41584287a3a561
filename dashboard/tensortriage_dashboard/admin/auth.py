"""Logging in and out, and a user's own account."""

from flask import Blueprint, current_app, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import Forbidden

from tensortriage_collector.accounts import logins, users
from tensortriage_collector.errors import Invalid, NotFound
from tensortriage_dashboard.access import SESSION_KEY, current_actor, redirect_back, requires
from tensortriage_dashboard.admin.throttle import Throttle
from tensortriage_dashboard.context import services

blueprint = Blueprint("auth", __name__)
blueprint.record_once(lambda state: state.app.extensions.update(throttle=Throttle()))


@blueprint.route("/login", methods=["GET", "POST"])
@requires("public")
def login() -> ResponseReturnValue:
    if request.method != "POST":
        return render_template("admin/login.html")
    name, address = request.form.get("name", ""), request.remote_addr or ""
    _throttle().admit(address, name)
    secret = logins.log_in_by_password(services().store, name, request.form.get("password", ""))
    if secret is None:
        flash("That name and password do not match.", "error")
        return render_template("admin/login.html"), 401
    _throttle().forgive(address, name)
    _begin_session(secret)
    return redirect_back(url_for("admin.home"))


@blueprint.route("/login/<secret>", methods=["GET", "POST"])
@requires("public")
def login_link(secret: str) -> ResponseReturnValue:
    """Only the button uses the link up, so a chat's preview or a mail scanner does not."""
    store = services().store
    with store.reading() as connection:
        try:
            user = users.user_named(connection, logins.link_owner(connection, secret))
        except NotFound:
            if signed_in := logins.find_actor(connection, session.get(SESSION_KEY, "")):  # as after Back
                flash(f"That link no longer works. You are still signed in as {signed_in.name}.", "success")
                return redirect(url_for("admin.home"), 303)
            raise
    if request.method != "POST":
        return render_template("admin/login_link.html", user=user)
    _begin_session(logins.log_in_by_link(store, secret))
    if user.has_password:
        flash("For the next hour you can choose a new password without the old one.", "success")
        return redirect(url_for(".account"), 303)
    flash("You are signed in. To sign in again without a link, choose a password under Account.", "success")
    return redirect(url_for("admin.home"), 303)


@blueprint.post("/logout")
@requires("viewer")
def logout() -> ResponseReturnValue:
    with services().store.writing() as connection:
        logins.log_out(connection, session.get(SESSION_KEY, ""))
    session.clear()
    return redirect(url_for(".login"), 303)


@blueprint.route("/account", methods=["GET", "POST"])
@requires("viewer")
def account() -> ResponseReturnValue:
    user_id = current_actor().user_id
    if user_id is None:
        raise Forbidden("A token has no account. Sign in as a user.")
    with services().store.reading() as connection:
        needs_old = logins.needs_old_password(connection, session[SESSION_KEY])
    if request.method != "POST":
        return render_template("admin/account.html", needs_old=needs_old, min_length=logins.MIN_PASSWORD)
    try:
        if needs_old:
            _check_old_password(user_id)
        _begin_session(logins.set_password(services().store, user_id, request.form.get("password", "")))
    except Invalid as error:
        flash(str(error), "error")
        return render_template("admin/account.html", needs_old=needs_old, min_length=logins.MIN_PASSWORD), 400
    flash("Your password is set, and your other sessions have ended.", "success")
    return redirect(url_for(".account"), 303)


def _check_old_password(user_id: int) -> None:
    attempt = (request.remote_addr or "", current_actor().name)
    _throttle().admit(*attempt)
    with services().store.reading() as connection:
        if not logins.is_password(connection, user_id, request.form.get("old_password", "")):
            raise Invalid("That is not your current password. A new login link lets you choose one without it.")
    _throttle().forgive(*attempt)


def _begin_session(secret: str) -> None:
    session.clear()
    session.permanent = True
    session[SESSION_KEY] = secret


def _throttle() -> Throttle:
    throttle: Throttle = current_app.extensions["throttle"]
    return throttle
