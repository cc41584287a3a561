"""Whether the parts of a pipeline belong to the family of its diffusion model. Unknown parts are never blamed."""

import re
from collections.abc import Sequence

from tensortriage_core.knowledge import knowledge
from tensortriage_core.models.identity import DENOISERS, Identity, about_kind


def is_about_shapes(message: str) -> bool:
    """Whether parts that do not belong together could have raised this."""
    return any(map(message[:4000].__contains__, knowledge("model_hosts")["shape_errors"]))


def class_kind(class_name: str, given: Identity) -> str | None:
    """The kind of model that a class of diffusers is for, if the given one is of another."""
    classes: dict[str, list[str]] = knowledge("model_hosts")["classes"]
    families = next((it for start, it in classes.items() if re.match(start, class_name)), [])
    return families[0] if families and given.role in DENOISERS and given.family not in (None, *families) else None


def odd_one(base: Identity, role: str, parts: Sequence[Identity]) -> int | None:
    """Of the models that serve `base` in one role, the position of one that is made for another family."""
    about = about_kind(base.kind)
    if not about:
        return None
    if role == "text-encoder":
        return _odd_encoder(base, parts)
    for position, part in enumerate(parts):
        if role == "vae":
            own = about_kind(part.kind).get("vae") if part.role in DENOISERS else part.kind
            is_odd = own and own != about.get("vae", own)
        else:
            is_odd = part.family and base.family and part.family not in (base.family, *about.get("takes", ()))
        if is_odd:
            return position
    return None


def _odd_encoder(base: Identity, parts: Sequence[Identity]) -> int | None:
    """One that the model has no use for; or else the first, if the model's main encoder, its last, is lacking."""
    about = about_kind(base.kind)
    needed = about.get("encoders")
    given = [about_kind(it.kind).get("encoders") if it.role in DENOISERS else [it.kind] for it in parts]
    if not needed or not given or not all(kinds and all(map(about_kind, kinds)) for kinds in given):
        return None
    kinds = [set(it or ()) for it in given]
    lacks_main = not about.get("any_encoder") and not any(needed[-1] in it for it in kinds)
    return next((position for position, it in enumerate(kinds) if not it.issubset(needed)), 0 if lacks_main else None)


def needed_part(base_kind: str | None, role: str | None) -> str | None:
    """As in "the text encoders CLIP-L and T5-XXL"."""
    about = about_kind(base_kind)
    if role == "text-encoder" and (kinds := about.get("encoders")):
        return f"the text encoder{'s' * (len(kinds) > 1)} " + " and ".join(about_kind(it)["title"] for it in kinds)
    if role == "vae" and "vae" in about:
        return f"the VAE of {about['title']}"
    name = {"lora": "a LoRA", "controlnet": "a ControlNet"}.get(role or "")
    return f"{name} that is made for {about['title']}" if name and about else None
