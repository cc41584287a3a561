"""The readable fingerprint of an event, and the keys that group it.

A signature depends on the exceptions and native lines alone, so that a pasted log and an agent's event of one bug
share a group. The exceptions to that are an SDK's custom fingerprint and a death with no stack.
"""

import hashlib
import re
from dataclasses import replace

from tensortriage_core.event import (
    MESSAGE,
    NATIVE_CRASH,
    PROCESS_KILLED,
    SILENT_TYPES,
    Event,
    ExceptionInfo,
    Frame,
    Signature,
)
from tensortriage_core.evidence import Evidence, Phase
from tensortriage_core.frames import frames_of, is_plumbing, package_of, was_plumbing
from tensortriage_core.knowledge import knowledge
from tensortriage_core.memo import remembered
from tensortriage_core.records import clip_text
from tensortriage_core.signature.matching import Wording
from tensortriage_core.signature.messages import (
    HIDDEN,
    VERSION,
    Gist,
    crash_reason,
    first_sentence,
    gist_of,
    hiding_gist,
    sentence_of,
    usual_type,
)
from tensortriage_core.signature.places import place_of, places_of
from tensortriage_core.signature.specific import is_widespread, specific_messages
from tensortriage_core.signature.stackless import has_stack, own_keys

MAX_TITLE = 160

_NAMES = knowledge("frames")["names"]
_DEFAULT_FINGERPRINT = re.compile(r"\{\{\s*default\s*\}\}")


def signature_for(event: Event) -> Signature:
    """The signature of a scrubbed event."""
    return _signature(event.exceptions, event.native_lines, event.fingerprint, event.evidence.phase)


@remembered
def _signature(
    exceptions: tuple[ExceptionInfo, ...], lines: tuple[str, ...], fingerprint: tuple[str, ...], phase: Phase | None
) -> Signature:
    """These are all that a signature may depend on."""
    event = Event(
        source="log", exceptions=exceptions, native_lines=lines, fingerprint=fingerprint, evidence=Evidence(phase=phase)
    )
    signature = _sign(event, VERSION)
    if _has_fingerprint(event) or not _differs_from_version_1(event):
        return signature
    released = _sign(event, 1)
    former = tuple(key for key in own_keys(released) if key not in signature.all_keys)
    shown = [key for key in former if key in released.keys] if _is_only_reworded(event, signature, released) else []
    return replace(signature, keys=(*signature.keys, *shown), former_keys=(*signature.former_keys, *former))


def _is_only_reworded(event: Event, signature: Signature, released: Signature) -> bool:
    """Whether version 1 named the same code and reason. If not, its key stood for bugs that are now told apart."""
    exception = signed_exception(event)
    new, old = (gist_of(exception, event.native_lines, version) for version in (VERSION, 1))
    is_same_reason = (new.kind, new.detail) == (old.kind, old.detail) and old.scope != "device"
    return has_stack(released) and released.frame == signature.frame and is_same_reason


def _differs_from_version_1(event: Event) -> bool:
    exception = signed_exception(event)
    gist = gist_of(exception, event.native_lines)
    is_reworded = gist_of(exception, event.native_lines, 1) != gist
    has_new_plumbing = any(is_plumbing(frame) != was_plumbing(frame) for frame in frames_of(event))
    return is_reworded or has_new_plumbing or (gist.scope == "device" and not exception.frames)


def _sign(event: Event, version: int) -> Signature:
    exception = signed_exception(event, version)
    gist = gist_of(exception, event.native_lines, version)
    frames = [frame for frame in exception.frames if frame.function not in _NAMES["inlined"]] or list(exception.frames)
    frame = _responsible(frames, version, skip_kernels=gist.scope == "device")
    places, why = places_of(event, exception, gist, frame, version)
    texts = _texts(gist.text, places)
    reasons = (*_chain_reasons(event, exception), *gist.reasons, *_frame_reasons(frames, frame), why)
    signature = Signature(
        version=VERSION,
        text=clip_text(texts[0]),
        keys=tuple(map(_key, texts)),
        reasons=tuple(map(clip_text, reasons)),
        package=package_of(frame) if frame else None,
        frame=frame,
    )
    if _has_fingerprint(event):
        return _with_fingerprint(signature, event.fingerprint)
    is_cut = any("<text>" in text for text in (exception.message, *event.native_lines))
    if hiding := hiding_gist(exception, event.native_lines, version):
        signature = _with_placeholders(signature, _texts(hiding, places), is_cut)
    return (
        signature
        if (hiding and is_cut) or exception.type == MESSAGE
        else _with_message(signature, event, exception, gist)
    )


def is_telling(event: Event) -> bool:
    """Whether another event of its group is likely to be the same bug, and not just the same stock message."""
    signature = event.signature or signature_for(event)
    has_one_source = gist_of(signed_exception(event), event.native_lines).scope == "message"
    return has_stack(signature) or bool(signature.message_keys) or has_one_source


def wording_of(event: Event) -> Wording | None:
    """What an analysed event is matched by when none of its keys is known. That takes a stack."""
    frame = event.signature.frame if event.signature else None
    if frame is None or _has_fingerprint(event):
        return None
    exception = signed_exception(event)
    text = sentence_of(exception, event.native_lines)
    return Wording(
        site=clip_text(_without_dunders(f"{usual_type(exception.type)} | {place_of(frame)}")),
        line=frame.line,
        text=text,
        hides_words=HIDDEN in text and hiding_gist(exception, event.native_lines) is not None,
        is_known=gist_of(exception, event.native_lines).known,
    )


def title_for(event: Event) -> str:
    """One line that names the failure in a list."""
    exception = signed_exception(event)
    gist = gist_of(exception, event.native_lines)
    message = gist.text if gist.is_title else crash_reason(exception, event.native_lines) or exception.message
    sentence = first_sentence(message)
    if exception.type in (MESSAGE, NATIVE_CRASH, PROCESS_KILLED, *SILENT_TYPES):
        title = sentence or exception.type
    else:
        title = f"{exception.type}: {sentence}" if sentence else exception.type
    return title if len(title) <= MAX_TITLE else title[: MAX_TITLE - 1].rstrip() + "…"


def signed_exception(event: Event, version: int = VERSION) -> ExceptionInfo:
    """The root cause, unless it says nothing and lies wholly in plumbing, as a `queue.Empty` does."""
    for exception in event.exceptions:
        own_code = any(_is_own(frame, version) for frame in exception.frames)
        if own_code or gist_of(exception, (), version).known or (exception.message and not exception.frames):
            return exception
    return event.exceptions[0]


def _is_own(frame: Frame, version: int) -> bool:
    return not (is_plumbing(frame) if version > 1 else was_plumbing(frame))


def _responsible(frames: list[Frame], version: int, skip_kernels: bool) -> Frame | None:
    """The innermost frame that is not plumbing, or the innermost of all where everything is."""
    for frame in reversed(frames):
        if _is_own(frame, version) and not (skip_kernels and package_of(frame) in _NAMES["kernel_packages"]):
            return frame
    return frames[-1] if frames else None


def _chain_reasons(event: Event, exception: ExceptionInfo) -> list[str]:
    if exception is not event.exceptions[0]:
        return [f"Skipped the deeper {event.exceptions[0].type}, which lies wholly in plumbing."]
    if len(event.exceptions) > 1:
        return [f"Signed the root cause, not the {event.exceptions[-1].type} that wraps it."]
    return []


def _frame_reasons(frames: list[Frame], frame: Frame | None) -> list[str]:
    if frame is None:
        return []
    inner = frames[max(index for index, other in enumerate(frames) if other is frame) + 1 :]
    reasons = [f"The responsible frame is {frame.function or 'the last'} in {frame.path}."]
    if inner:
        functions = ", ".join(list(dict.fromkeys(other.function for other in inner))[-4:])
        reasons.insert(0, f"Skipped plumbing: {functions}.")
    return reasons


def _texts(gist: str, places: list[str]) -> list[str]:
    return [" | ".join(filter(None, (gist, place))) for place in places]


def _with_placeholders(signature: Signature, texts: list[str], is_cut: bool) -> Signature:
    """The keys of release 0.1 end at `<text>`, and would merge all messages that start alike. No group learns them."""
    return replace(
        signature,
        text=clip_text(texts[0]),
        keys=(*map(_key, texts), *(() if is_cut else signature.keys)),
        former_keys=signature.keys if is_cut else (),
        reasons=(*signature.reasons, "Some words are hidden, so the rest is matched with events that show them."),
    )


def _with_message(signature: Signature, event: Event, exception: ExceptionInfo, gist: Gist) -> Signature:
    """A paste of one line has the last exception of a chain as often as the first, so both messages count."""
    keys, shown = list[str](), list(signature.keys)
    last = event.exceptions[-1]
    for link, said in [(exception, gist), *([] if last is exception else [(last, gist_of(last, ()))])]:
        if link is exception or not (is_widespread(said) or hiding_gist(link, ())):
            new = [key for text in specific_messages(link.type, said) if (key := _key(f"message {text}")) not in keys]
            keys += new
            shown += [] if is_widespread(said) else new
    why = ["The message is specific, so a paste with no stack joins the one group that has it."] if keys else []
    return replace(signature, keys=tuple(shown), message_keys=tuple(keys), reasons=(*signature.reasons, *why))


def _has_fingerprint(event: Event) -> bool:
    return not all(map(_DEFAULT_FINGERPRINT.fullmatch, event.fingerprint))


def _with_fingerprint(signature: Signature, fingerprint: tuple[str, ...]) -> Signature:
    parts = [signature.text if _DEFAULT_FINGERPRINT.fullmatch(part) else part for part in fingerprint]
    return replace(
        signature,
        text=clip_text(" | ".join(parts)),
        keys=(_key(repr(parts)),),
        reasons=("The sender set its own fingerprint.",),
    )


def _without_dunders(text: str) -> str:
    """Underscores around a name do not count, because Markdown turns `__init__` into a bold `init`."""
    return re.sub(r"\b__|__\b", "", text)


def _key(text: str) -> str:
    """The same text gives the same key in every version."""
    return hashlib.sha256(f"1:{_without_dunders(text)}".encode(errors="replace")).hexdigest()[:32]
