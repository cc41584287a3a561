"""What the host asked for in `init`, overruled by what the user asked for in the environment."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from tensortriage_core.event import Event

IgnoreRule = type[BaseException] | str | Callable[[BaseException], bool]
BeforeSend = Callable[["Event"], "Event | None"]

# `tensortriage run` sets these for the processes that it starts.
RUN_DSN = "TENSORTRIAGE_RUN_DSN"
RUN_FOLDER = "TENSORTRIAGE_RUN_FOLDER"
# A host that has set DO_NOT_TRACK itself tells its children so, since they are started with it.
_HOST_SET_IT = "TENSORTRIAGE_RUN_HOST_SET_DO_NOT_TRACK"


class Settings(NamedTuple):
    home: Path
    dsn: str | None = None
    app: str | None = None
    release: str | None = None
    own_consent: bool | None = None  # the user's word for this process, above the stored one
    relayed_consent: bool | None = None  # the host's word
    answered_at_ns: int = 0  # when it gave that, or else when it started
    do_not_track: bool = False  # the user's, not the host's
    usage: bool = False
    quiet: bool = False
    model_names: bool = True
    replay: bool = True
    disabled: frozenset[str] = frozenset()  # integrations, by name
    ignore: tuple[IgnoreRule, ...] = ()
    before_send: BeforeSend | None = None
    fixes: str | None = None  # the host's own folder of them, as an absolute path


def switch(name: str, environment: Mapping[str, str] = os.environ) -> bool | None:
    """An on/off variable. Any value but a plain yes is a no, so that a typing mistake never gives consent."""
    value = environment.get(name, "").strip().lower()
    return value in ("1", "true", "yes", "on") if value else None


def home_folder() -> Path:
    """By default platformdirs' `user_state_path`. Importing that takes 15 ms, and it may be the broken package."""
    if chosen := os.environ.get("TENSORTRIAGE_HOME"):
        return Path(chosen).expanduser().absolute()
    if sys.platform == "win32":
        import ctypes

        folder = ctypes.create_unicode_buffer(1024)  # Portable launchers change LOCALAPPDATA, so Windows is asked.
        ctypes.WinDLL("shell32").SHGetFolderPathW(None, 28, None, 0, folder)
        state = folder.value or os.environ["LOCALAPPDATA"]
    elif not os.path.isabs(state := os.environ.get("XDG_STATE_HOME", "")):
        state = os.path.expanduser("~/Library/Application Support" if sys.platform == "darwin" else "~/.local/state")
    return Path(state, "tensortriage")


def _is_users_do_not_track() -> bool:
    """ComfyUI sets it for everyone. A user's `.env` file sets it after the start too, but is not the main script."""
    if not switch("DO_NOT_TRACK") or switch(_HOST_SET_IT):
        return False
    try:
        script = getattr(sys.modules["__main__"], "__file__", None)
        source = Path(script).read_text("latin-1") if script else " ".join(sys.orig_argv)
        if "DO_NOT_TRACK" not in source or switch("DO_NOT_TRACK", _first_environment()):
            return True
    except Exception:  # noqa: BLE001 - whose it is cannot be told
        return True
    os.environ[_HOST_SET_IT] = "1"
    return False


def _first_environment() -> Mapping[str, str]:
    """The variables that this process was started with."""
    if sys.platform == "win32":  # There `os.environ` began as a copy of this, and psutil shows the live values.
        return {name.upper(): value for name, value in sys.modules["nt"].environ.items()}
    import psutil

    return psutil.Process().environ()


def merge_options(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of two calls to `init` as one. A yes for one destination does not pass to another."""
    merged = dict(earlier)
    if later.get("dsn") and earlier.get("dsn") not in (None, later["dsn"]):
        from tensortriage_core.dsn import address_of

        if address_of(str(earlier["dsn"])) != address_of(str(later["dsn"])):
            merged = {name: it for name, it in merged.items() if name not in ("consent", "usage") or not _is_yes(it)}
    if later.get("consent") is not None or not earlier:
        merged["answered_at_ns"] = time.time_ns()
    merged.update((name, value) for name, value in later.items() if value is not None)
    if (names := later.get("disable")) is not None:
        merged["disable"] = _names((names if isinstance(names, str) else " ".join(map(str, names))).lower())
    if (folder := later.get("fixes")) is not None:  # now, since the host may change its working folder
        merged["fixes"] = os.path.abspath(os.path.expanduser(str(folder))) if folder else ""
    rules = (*_rules(earlier.get("ignore")), *_rules(later.get("ignore")))
    return merged | {"ignore": tuple(dict.fromkeys(rules))}


def settings_from(options: Mapping[str, Any]) -> Settings:
    """Combine the arguments of `init` with the environment."""

    def chosen(name: str, default: bool) -> bool:
        word = switch(f"TENSORTRIAGE_{name.upper()}")
        return bool(options.get(name, default)) if word is None else word

    run_dsn = os.environ.get(RUN_DSN)
    unfiltered = options.get("local_only") and not options.get("before_send")
    consent = False if unfiltered else switch("TENSORTRIAGE_CONSENT")
    do_not_track = _is_users_do_not_track()
    disabled = [*options.get("disable", ()), *_names(os.environ.get("TENSORTRIAGE_DISABLE_INTEGRATIONS", "").lower())]
    disabled += [] if chosen("libraries", True) else ["transformers", "diffusers", "peft", "llama-cpp"]
    disabled += [] if chosen("otel", True) else ["opentelemetry"]
    app = _text(options.get("app")) or _text(os.environ.get("TENSORTRIAGE_APP"))
    release = _text(options.get("release")) or _text(os.environ.get("TENSORTRIAGE_RELEASE"))
    host, host_release = options.get("host", (None, None))  # from an adapter, and of no use under another app's name
    return Settings(
        home=home_folder(),
        dsn=_text(run_dsn) or _text(os.environ.get("TENSORTRIAGE_DSN")) or _text(options.get("dsn")),
        app=app or host,
        release=release or (host_release if app in (None, host) else None),
        own_consent=True if run_dsn and consent is None else consent,
        relayed_consent=None if options.get("consent") is None else _is_yes(options["consent"]),
        answered_at_ns=options.get("answered_at_ns", 0),
        do_not_track=do_not_track,
        usage=bool(switch("TENSORTRIAGE_USAGE"))
        or (switch("TENSORTRIAGE_USAGE") is None and not do_not_track and _is_yes(options.get("usage"))),
        quiet=chosen("quiet", False),
        model_names=chosen("model_names", True),
        replay=chosen("replay", True),
        disabled=frozenset(disabled),
        ignore=(*options.get("ignore", ()), *_names(os.environ.get("TENSORTRIAGE_IGNORE", ""))),
        before_send=options.get("before_send"),
        fixes=options.get("fixes") or None,
    )


def plug_in_settings(name: str, options: Mapping[str, Any], host: Settings) -> Settings:
    """The variables that name a destination are the host's, and so is the user's yes where the host has one."""
    return host._replace(
        dsn=_text(options.get("dsn")),
        app=_text(options.get("app")) or name,
        release=_text(options.get("release")),
        own_consent=None if host.dsn and host.own_consent else host.own_consent,
        relayed_consent=None if options.get("consent") is None else _is_yes(options["consent"]),
        answered_at_ns=options.get("answered_at_ns", 0),
        usage=False,
        model_names=host.model_names and bool(options.get("model_names", True)),
        ignore=options.get("ignore", ()),
        before_send=options.get("before_send"),
        fixes=options.get("fixes") or host.fixes,
    )


def _is_yes(answer: object) -> bool:
    """Truth is not enough: a host that passes on a setting unread may pass the string "false"."""
    return answer == 1


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _text(value: object) -> str | None:
    return None if value is None else str(value).strip() or None


def _rules(given: IgnoreRule | Iterable[IgnoreRule] | None) -> Iterable[IgnoreRule]:
    if given is None:
        return ()
    return (given,) if isinstance(given, str) or callable(given) else given
