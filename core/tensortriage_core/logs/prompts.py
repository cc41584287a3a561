"""Takes the prompts and answers that a host logs out of a log, since they may quote errors and are never one."""

import re

from tensortriage_core.logs.patterns import ERROR_FIELDS, PAYLOADS, PROMPT_VALUES

_MODEL_FILES = (".ckpt", ".gguf", ".safetensors")
_PART = re.compile(
    r"""(?x) (?P<end> Traceback\ \( | \b[A-Z]\w{0,60}Error:\  )  # of a record in a log that has lost its line breaks
    | (?P<key> \b\w{1,40}= | ['"]\w{1,40}['"]: )
    | (?<!\w) (?: '[^'\\]*(?:\\.[^'\\]*)*'? | "[^"\\]*(?:\\.[^"\\]*)*"? )"""
)


def without_prompts(text: str) -> str:
    for pattern in PROMPT_VALUES:
        text = pattern.sub(r"\g<label><text>", text)
    for pattern in PAYLOADS:
        text = pattern.sub(lambda match: _without_sentences(match["label"], match["payload"]), text)
    return text


def _without_sentences(label: str, payload: str) -> str:
    """Names and numbers stay, for they are facts, and so do the fields that report an error."""
    kept, position, key = [label], 0, ""
    for part in _PART.finditer(payload):
        if part["end"]:
            break
        if part["key"]:
            key = part["key"]
        elif " " in part[0] and not (ERROR_FIELDS.search(key) or part[0][:-1].endswith(_MODEL_FILES)):
            kept += payload[position : part.start()], "<text>"
            position = part.end()
    return "".join(kept) + payload[position:]
