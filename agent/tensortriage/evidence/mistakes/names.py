"""Keywords that a library's function does not take, and auto classes that do not take a model."""

import re
import sys
from collections.abc import Collection
from typing import Any

from tensortriage.evidence.environment import callees
from tensortriage.evidence.environment.modules import is_slip, nearest
from tensortriage.evidence.mistakes.call import KNOWN, Call, Finding, class_name, finding, is_library, strings_in
from tensortriage.runtime.objects import CONFIG_CLASSES, attributes, descends

MAX_OPTIONS = 5


def keyword(call: Call) -> Finding | None:
    if said := call.says(r"`model_kwargs` are not used by the model: \['(\w+)'"):
        name, holder, place = said[1], "generate", call.at(r"\.generation\.utils:generate$")
        settings = attributes(place.variables.get("generation_config")) if place else {}
        accepted = {*settings, *(place.parameters if place else ())}
    elif said := call.says(r"^TypeError: ([\w.]+)\(\) got an unexpected keyword argument '(\w+)'"):
        function, name, holder = callees.function_named(call.scene, said[1]), said[2], said[1].removesuffix(".__init__")
        if function is None or not is_library(function.__module__):
            return None
        accepted = set(callees.parameters_of(function.__code__))
        if loads := [it for it in call.inside if it.code.co_name == "from_pretrained"]:  # It passes on what is left.
            holder = "from_pretrained"
            accepted = {name for it in loads for name in (*it.parameters, *strings_in(it.code))}
            accepted |= {"num_labels", *attributes(loads[-1].variables.get("config"))}
    else:
        return None
    if name in KNOWN["model_inputs"] or name == "labels":
        return finding("keyword", found="model-input", holder=holder, name=name)
    if call.inside and holder not in ("generate", "from_pretrained") and name not in call.spelled:
        return None  # One library passed it to another.
    return _instead_of(name, holder, accepted)


def _instead_of(name: str, holder: str, accepted: Collection[str]) -> Finding:
    if new := next((it for it in KNOWN["renamed"].get(name, ()) if it in accepted), None):
        return finding("keyword", found="renamed", holder=holder, name=name, wanted=new)
    near = nearest(name, (it for it in accepted if it.isidentifier()))
    if is_slip(name, near):
        return finding("keyword", {"written": name}, found="misspelt", holder=holder, wanted=near)
    for home, holders in KNOWN["keyword_homes"].items():
        module, _, kind = home.rpartition(".")
        other = attributes(sys.modules.get(module)).get(kind)
        taken = callees.parameters_of(other.__init__.__code__) if other and re.search(holders, holder) else ()
        if there := next((it for it in (name, *KNOWN["renamed"].get(name, ())) if it in taken), None):
            return finding("keyword", found="elsewhere", holder=holder, name=name, wanted=kind, options=(there,))
    longer = sorted(it for it in accepted if f"_{name}_" in f"_{it}_")
    return finding(
        "keyword", {"written": name}, holder=holder, options=tuple(longer[:MAX_OPTIONS] or filter(None, [near]))
    )


def auto_class(call: Call) -> Finding | None:
    place = call.at(r"\.auto_factory:from_(?:pretrained|config)$")
    if place is None or not call.says("Unrecognized configuration class"):
        return None
    config, name = place.variables.get("config"), place.variables["cls"].__name__
    if not descends(config, *CONFIG_CLASSES):
        return finding("argument-type", found="object", holder="from_config", name="config", wanted="PreTrainedConfig")
    return finding("auto-class", holder=class_name(config), name=name, options=_autos(config))


def _autos(config: Any) -> tuple[str, ...]:
    """The auto classes that take a config. If some give the class that saved it, only those."""
    saved, model_type = attributes(config).get("architectures") or (), vars(type(config)).get("model_type")
    autos = attributes(sys.modules.get("transformers.models.auto.modeling_auto"))
    mappings = {name: vars(it).get("_model_mapping") for name, it in autos.items() if name.startswith("AutoModel")}
    classes = {name: vars(it)["_model_mapping"].get(model_type) for name, it in mappings.items() if it is not None}
    takers = [name for name, it in classes.items() if it and "PreTraining" not in name]
    return tuple([name for name in takers if classes[name] in saved] or takers)[:MAX_OPTIONS]
