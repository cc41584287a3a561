"""Tensors that do not fit the model: their dimensions, their length, their ids and their labels."""

import re
import sys
from itertools import permutations

from tensortriage.evidence.mistakes.call import KNOWN, Call, Finding, Place, class_name, finding, shape_text
from tensortriage.evidence.model.parts import children
from tensortriage.evidence.model.torch_objects import Module, Tensor, dtype_of, shape_of, tensor_class
from tensortriage.runtime.objects import attributes, descends, is_a

_OF_SHAPES = r"values to unpack|size of (?:the )?tensor|[Ss]izes? of tensors|shape|[Dd]imension|out of (?:range|bounds)"
_OF_INDICES = r"index.{0,30} out of (?:range|bounds)|size of (?:the )?tensor|max_position_embeddings|device-side assert"
_SIZES = {"Linear": "in_features", "Conv1d": "in_channels", "Conv2d": "in_channels", "Conv3d": "in_channels"}


def dimensions(call: Call) -> Finding | None:
    entry = call.entry
    if entry and ".whisper." in entry.module and (audio := entry.tensor("input_features")) is not None:
        found = {(): "raw-audio", (1,): "raw-audio", (80,): "no-batch", (128,): "no-batch"}.get(shape_of(audio)[:-1])
        if found and not is_a(call.error, TypeError):
            return finding("dimensions", found=found, name="input_features", shape=shape_text(audio))
    if entry is None or not call.says(_OF_SHAPES + "|indices for"):
        return None
    if not entry.module.startswith("transformers."):
        return _batch_sizes(entry) if call.inside and entry is call.callee else None
    holder = class_name(entry.owner) or ""
    ids, pixels, mask = entry.tensor("input_ids"), entry.tensor("pixel_values"), entry.tensor("attention_mask")
    if ids is None and entry.code.co_name == "generate" and (given := entry.tensor("inputs_tensor")) is not None:
        ids = given if entry.variables.get("model_input_name") == "input_ids" else None
    if ids is not None and not re.search(KNOWN["other_layouts"], holder):
        shape = shape_of(ids)
        found = "empty" if 0 in shape else "no-batch" if len(shape) < 2 else "extra" if shape[1:-1] == (1,) else None
        if found:
            return finding("dimensions", found=found, holder=holder, name="input_ids", shape=shape_text(ids))
        is_first = entry.code.co_name == "forward" and entry.variables.get("past_key_values") is None
        if is_first and mask is not None and len(shape_of(mask)) == 2 and shape_of(mask) != shape:
            return finding(
                "dimensions", found="mask", name="attention_mask", shape=shape_text(mask), wanted=shape_text(ids)
            )
    if ids is None and pixels is not None and len(shape_of(pixels)) == 3:
        return finding("dimensions", found="no-batch", holder=holder, name="pixel_values", shape=shape_text(pixels))
    return None


def _batch_sizes(entry: Place) -> Finding | None:
    latents, text = entry.tensor("sample", "hidden_states"), entry.tensor("encoder_hidden_states")
    if latents is None or text is None or shape_of(latents)[:1] == shape_of(text)[:1]:
        return None
    return finding(
        "dimensions",
        found="batch",
        name="encoder_hidden_states",
        shape=shape_text(text),
        limit=next(iter(shape_of(latents)), None),
    )


def positions(call: Call) -> Finding | None:
    """Only shapes are read, so this holds after a device-side assert too."""
    for place in call.places if call.says(_OF_INDICES) else ():
        tables = (it for name, it in children(place.owner).items() if re.fullmatch(KNOWN["position_tables"], name))
        table, ids = attributes(next(tables, None)), place.tensor("input_ids", "input")
        if ids is None or type(rows := table.get("num_embeddings")) is not int or not shape_of(ids):
            continue
        if "Sinusoidal" in str(
            next((type(it) for it in children(place.owner).values() if attributes(it) is table), "")
        ):
            continue  # Some of these grow.
        padding = table.get("padding_idx")  # RoBERTa counts from after it, and BART from an offset.
        limit = rows - (table.get("offset") or (0 if padding is None else padding + 1))
        loop = call.at(r"^transformers\.generation\.utils:_(?:sample|beam_search)$")
        whole = loop.tensor("flat_running_sequences", "input_ids") if loop else None
        length = max(shape_of(it)[-1] for it in (ids, whole) if it is not None)
        if length > limit:
            is_prompt_too_long = shape_of(ids)[-1] > limit and not loop
            found = None if is_prompt_too_long else "generation"
            return finding("positions", {"limit": str(limit)}, given=length, limit=limit, found=found)
    return None


def table_index(call: Call) -> Finding | None:
    place = call.at(r"^torch\.nn\.modules\.sparse:forward$")
    if place is None or (ids := place.tensor("input")) is None:
        return None
    if ids.is_floating_point():
        return finding("argument-type", found="float-tensor", name="input_ids", wanted="integers")
    rows = attributes(place.owner).get("num_embeddings")
    if not (call.says("index out of range") and ids.is_cpu and ids.numel() and type(rows) is int):
        return None
    least, most = int(ids.min()), int(ids.max())
    values: dict[str, object] = {"value": least if least < 0 else most}
    name = _name_of(call, place.owner)
    if re.fullmatch(KNOWN["token_tables"], name or ""):
        return finding("token-id", values, limit=rows, found="negative" if least < 0 else None)
    return finding("table-index", values, name=name, limit=rows) if name else None


def _name_of(call: Call, layer: Module) -> str | None:
    """What a library's model calls the layer, or the wrapper around it."""
    owners = [it.owner for it in call.places if it.is_library and not it.module.startswith("peft.")]
    running = [layer, *(it.owner for it in call.places if it.module.startswith("peft.tuners."))]
    held = (pair for owner in owners for pair in children(owner).items())
    return next((name for name, child in held if any(child is it for it in running)), None)


def labels(call: Call) -> Finding | None:
    place = call.at(r"^torch\.nn\.functional:(?:cross_entropy|nll_loss|binary_cross_entropy_with_logits)$")
    if place is None or (scores := place.tensor("input")) is None or (target := place.tensor("target")) is None:
        return None
    entry, is_binary = call.entry, place.code.co_name.startswith("binary")
    holder = class_name(entry.owner) if entry else None
    task = next((name for name, pattern in KNOWN["tasks"].items() if re.search(pattern, holder or "")), None)
    if said := call.says(r"Target (-?\d{1,12}) is out of bounds"):
        classes, label = shape_of(scores)[:2][-1], int(said[1])
        values: dict[str, object] = {"value": label}
        return finding("label-range", values, given=None if task == "language" else label, limit=classes, found=task)
    if is_binary:  # transformers takes a classifier's float labels to mean several labels for each example.
        is_guessed = entry is not None and len(shape_of(target)) == 1 < len(shape_of(scores))
        wanted = ("long" if is_guessed else None) if target.is_floating_point() else None if is_guessed else "float"
    else:
        wanted = "long" if dtype_of(target) != "int64" and shape_of(target) != shape_of(scores) else None
    if wanted and call.says(r"dtype|scalar type|output type|Target size|not implemented for"):
        return finding("label-type", found=dtype_of(target), wanted=wanted, holder=holder)
    if call.says(r"batch_size|[Tt]arget size|size mismatch|target tensor expected"):
        return _label_shape(entry, scores, target, "several" if is_binary else task, holder)
    return None


def _label_shape(entry: Place | None, scores: Tensor, target: Tensor, task: str | None, holder: str | None) -> Finding:
    given, ids = (entry.tensor(name) if entry else None for name in ("labels", "input_ids"))
    wanted: tuple[int, ...] | None = shape_of(scores)[:1] + shape_of(scores)[2:]
    if task == "several":
        wanted = shape_of(scores)
        if entry and len(wanted) == len(shape_of(target)) == 2 and wanted[0] == shape_of(target)[0]:
            return finding("label-count", holder=holder, given=shape_of(target)[1], limit=wanted[1])
    elif task in ("language", "tokens"):
        wanted = None if ids is None else shape_of(ids)
    elif entry is None and len(shape_of(scores)) > 2:
        task, wanted = "unflattened" if shape_of(target) == shape_of(scores)[:2] else "unpooled", None
    shape = shape_text(target if given is None else given)
    return finding("label-shape", found=task, holder=holder, shape=shape, wanted=wanted and str(list(wanted)))


def layer_input(call: Call) -> Finding | None:
    """A layer that the script calls, or that gets what the script passed. Deeper down, parts of a model disagree."""
    entry = call.entry
    pixels = entry.tensor("pixel_values") if entry else None
    if entry and pixels is not None and call.says("channel dimension of the pixel values"):
        channels = attributes(attributes(entry.owner).get("config")).get("num_channels")
        return _channels(pixels, channels, class_name(entry.owner), "pixel_values")
    place = call.at(r"^torch\.nn\.modules\.(?:linear|conv):forward$")
    is_about_sizes = call.says(r"shapes cannot be multiplied|to have \d+ channels")
    if place is None or not is_about_sizes or not any(it in sys.modules for it in KNOWN["libraries"]):
        return None
    kind = next((it for it in _SIZES if descends(place.owner, it)), "")
    given, size = place.tensor("input"), attributes(place.owner).get(_SIZES.get(kind, ""))
    passed = ((at, it) for at in call.inside for it in at.parameters if at.variables.get(it) is given)
    first, name = next((it for it in passed if it[0] in (call.callee, entry)), (place, None))
    if call.at(r"^diffusers\.pipelines\.") and size in KNOWN["sizes_of_families"]:
        return None  # The pipeline's parts are of two families, which the catalogue tells by these sizes.
    if given is None or type(size) is not int or not shape_of(given) or (call.inside and name is None):
        return None
    holder = class_name(first.owner)
    width = shape_of(given)[-1 if kind == "Linear" else min(1, len(shape_of(given)) - 1)]
    is_from_a_part = first.variables.get("prompt") is not None and name not in call.spelled
    if is_from_a_part and descends(first.owner, "DiffusionPipeline"):
        parts = (key for key, it in attributes(first.owner).items() if entry and it is entry.owner)
        return next((finding("unmatched-parts", holder=holder, name=it, given=width, limit=size) for it in parts), None)
    if kind == "Conv2d":
        return _channels(given, size, holder, name)
    return finding(
        "layer-input", found="width", holder=holder, name=name, given=width, limit=size, shape=shape_text(given)
    )


def unaligned(call: Call) -> Finding | None:
    """The script combines a tensor with one that lacks its last dimension, such as hidden states with their mask."""
    said = call.says(r"size of tensor a \((\d+)\) must match the size of tensor b \((\d+)\)")
    if not (said and call.places[0].is_script):
        return None
    shapes = {name: shape_of(it) for name, it in call.on_line.items() if is_a(it, tensor_class())}
    for (_, long), (name, short) in permutations(shapes.items(), 2):
        if len(short) > 1 and long[:-1] == short and {long[-1], short[-1]} == {int(said[1]), int(said[2])}:
            return finding("unaligned", {"written": name}, shape=str(list(short)), wanted=str(list(long)))
    return None


def _channels(image: Tensor, wanted: int | None, holder: str | None, name: str | None) -> Finding | None:
    shape = shape_of(image)
    if len(shape) < 3 or type(wanted) is not int:
        return None
    found = "channels-last" if shape[-1] == wanted and shape[-3] > 4 else "channels"
    return finding(
        "layer-input", found=found, holder=holder, name=name, given=shape[-3], limit=wanted, shape=shape_text(image)
    )
