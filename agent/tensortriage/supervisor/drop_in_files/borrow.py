"""Stands in for tensortriage in a Python that lacks it, and gives way to the copy that tensortriage.json names."""

import json
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

_here = Path(__file__).absolute().parents[1]
_lender = json.loads((_here / "tensortriage.json").read_bytes())
_folders = [str(_here / it) for it in _lender["folders"]]
_module = ModuleType("_finder")
SourceFileLoader("_finder", str(Path(_folders[0], "tensortriage", "package_finder.py"))).exec_module(_module)
sys.meta_path.append(_finder := _module.PackageFinder(_folders, _lender["python"]))
_spec = _finder.find_spec("tensortriage")
sys.modules["tensortriage"] = module_from_spec(_spec)
_spec.loader.exec_module(sys.modules["tensortriage"])
