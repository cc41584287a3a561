"""How many real layouts `check` names rightly, and how long it takes over a tree of 1,000 of them.

python -m benchmarks.model_files.identification [COMFYUI_FOLDER COMFYUI_PYTHON]
"""

import json
import resource
import subprocess
import sys
import tempfile
from itertools import cycle
from pathlib import Path

from benchmarks.model_files.layouts import of_comfyui, of_diffusers, with_loras
from tests.support.model_files import write_safetensors

FILES = 1000


def check(folder):
    """The reports, and the CPU seconds of the whole command."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run([sys.executable, "-m", "tensortriage", "check", "--json", folder], stdout=subprocess.PIPE)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return list(map(json.loads, done.stdout.splitlines())), seconds


def accuracy(layouts, folder):
    for label, shapes in layouts.items():
        write_safetensors(folder / f"{label}.safetensors", shapes)
    reports = {Path(it["path"]).stem: [str(it["role"]), str(it["family"])] for it in check(folder)[0]}
    wrong = {label: found for label, found in reports.items() if label.split()[:2] != found}
    print(f"{len(reports) - len(wrong)} of {len(reports)} layouts are named rightly. The others: {wrong}")


def speed(layouts, folder, all_differ):
    """Files of one architecture share their table of tensors, unless a further tensor makes each its own."""
    for number, shapes in zip(range(FILES), cycle(layouts.values())):
        extra = {f"extra{number}": (1,)} if all_differ else {}
        write_safetensors(folder / f"{number}.safetensors", shapes | extra, metadata={"name": str(number)})
    reports, seconds = check(folder)
    tensors = sum(map(len, layouts.values())) // len(layouts)
    print(f"{len(reports)} files of {tensors} tensors on average, {all_differ=}: {seconds:.1f} CPU seconds")


if __name__ == "__main__":
    layouts = {f"{label} diffusers": it for label, it in with_loras(of_diffusers()).items()}
    if sys.argv[1:]:
        layouts |= {f"{label} original": it for label, it in with_loras(of_comfyui(*sys.argv[1:])).items()}
    with tempfile.TemporaryDirectory() as scratch:
        accuracy(layouts, Path(scratch, "each"))
        speed(layouts, Path(scratch, "alike"), all_differ=False)
        speed(layouts, Path(scratch, "different"), all_differ=True)
