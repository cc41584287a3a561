"""Fills a project with a seeded, skewed population of crashes, through the store's own `add_events`."""

import random
import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import accumulate, islice
from pathlib import Path

from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Store, merging, triage
from tensortriage_collector.store.projects import create_project
from tensortriage_core.event import Diagnosis, Event, ExceptionInfo, Frame, Signature
from tensortriage_core.evidence import Evidence, Gpu, GpuSample, Hardware, Memory, MemorySample, Software
from tensortriage_core.gpus import identify_gpu
from tensortriage_core.wire import UsageCount, UsageReport

DAYS = 90
EVENTS_PER_GROUP = 100
EVENTS_PER_INSTALL = 5
REPEAT_CHANCE = 0.5  # that a user who crashed tries the same thing again

CARDS = {
    "RTX 3060": 12, "RTX 4090": 24, "RTX 3090": 24, "RTX 4060": 8, "RTX 4070": 12, "RTX 3050": 6, "RTX 3080": 10,
    "RTX 4060 Ti": 16, "RTX 3070": 8, "RTX 5090": 32, "RTX 2060": 6, "GTX 1660 Ti": 6, "RTX 4080": 16, "GTX 1650": 4,
    "RX 7900 XTX": 24, "T4": 16, "RTX 5070 Ti": 16, "A100": 80, "RTX 5080": 16, "GTX 1080 Ti": 11, "RX 6800 XT": 16,
    "GTX 1060": 6, "RTX 2070": 8, "H100": 80, "RX 7800 XT": 16, "Arc A770": 16, "L4": 24, "RTX A6000": 48,
    "RTX 2080 Ti": 11, "RX 6600": 8, "V100": 32, "L40S": 48, "GTX 1070": 8, "RX 9070 XT": 16, "MI300X": 192,
}  # fmt: skip
FORMATS = ("safetensors", "gguf", "gptq", "awq", "bitsandbytes", "fp8", "exl2", "pytorch")
LOADERS = ("transformers", "llama.cpp", "auto-gptq", "autoawq", "transformers", "diffusers", "exllamav2", "torch")
ARCHITECTURES = ("llama", "qwen2", "flux", "mistral", "sdxl", "gemma", "wan", "phi", "deepseek", "whisper")
PACKAGES = ("transformers", "diffusers", "comfy", "accelerate", "awq", "bitsandbytes", "vllm", "safetensors", "gguf")
MESSAGES = (
    "RuntimeError: CUDA out of memory in {} {}",
    "RuntimeError: Expected all tensors to be on the same device in {} {}",
    "KeyError: model.layers.{}.{}.weight",
    "AttributeError: {} object has no attribute {}",
    "RuntimeError: CUDA error: an illegal memory access was encountered in {} {}",
    "ValueError: size mismatch for {} {}",
    "NotImplementedError: Cannot copy out of meta tensor in {} {}",
)
WORDS = "attention mlp norm embed rotary vae unet lora cache sampler router expert conv patch head quant".split()  # noqa: SIM905
FAMILIES = ("gpu-oom", "meta-tensor", "checkpoint-key", "nan-probabilities", "device-mismatch")
RELEASES = tuple(f"1.{minor}.{patch}" for minor in range(6) for patch in range(4))
TIMELINE = Memory(
    timeline=tuple(
        MemorySample(time_s=step - 7.0, rss_mib=2000 + 150 * step, gpus=(GpuSample(index=0, used_mib=700 * step),))
        for step in range(8)
    )
)


class Skewed:
    """Draws from a sequence by Zipf's law: the item at rank n has weight 1 / n ** power."""

    def __init__(self, items, power=1.0):
        self.items = list(items)
        self._weights = list(accumulate(rank**-power for rank in range(1, len(self.items) + 1)))

    def draw(self, chance):
        return chance.choices(self.items, cum_weights=self._weights)[0]


@dataclass(frozen=True)
class Machine:
    facets: dict[str, str]
    evidence: Evidence
    small: bool


@dataclass(frozen=True)
class Failure:
    exceptions: tuple[ExceptionInfo, ...]
    signature: Signature
    diagnoses: tuple[tuple[Diagnosis, ...], ...]
    phase: str
    needs_small_card: bool


def generated_store(folder: Path, events: int) -> tuple[Settings, int]:
    """A SQLite store under `folder` and its project's id. One that an earlier run finished there is used again."""
    final, draft = folder / str(events), folder / f"{events}.draft"
    if not final.exists():
        shutil.rmtree(draft, ignore_errors=True)
        with closing(Store(Settings(data_dir=draft, database_url=None, rate_limit=False))) as store:
            fill(store, events)
        draft.rename(final)
    return Settings(data_dir=final, database_url=None, rate_limit=False), 1


def fill(store: Store, events: int, seed: int = 0, groups: int | None = None) -> int:
    """Make a project with this many events, by default a hundredth as many groups, and some triage. Return its id."""
    chance = random.Random(seed)
    with store.writing() as connection:
        project_id = create_project(connection, f"generated-{events}").id
    machines = _machines(chance, events // EVENTS_PER_INSTALL)
    stream, group_ids = islice(_events(chance, machines, events, groups or events // EVENTS_PER_GROUP), events), set()
    while batch := list(islice(stream, 500)):
        group_ids.update(stored.group_id for stored in store.add_events(project_id, batch, quota=False))
    for number, machine in enumerate(machines[: len(machines) // 20]):
        counts = tuple(_usage(chance, machine) for _ in range(10))
        store.add_usage(project_id, UsageReport(id=str(number), install=f"install-{number}", counts=counts))
    _triage(store, project_id, chance.sample(sorted(group_ids), len(group_ids) // 5))
    return project_id


def _machines(chance, count):
    cards, systems = Skewed(CARDS), Skewed(["Windows", "Linux", "macOS"], 1.6)
    drivers, pythons = (
        Skewed(f"{550 + step}.{step * 7}" for step in range(30)),
        Skewed(["3.12", "3.11", "3.10", "3.13"]),
    )
    torches = Skewed(f"2.{minor}.{patch}" for minor in range(9, 1, -1) for patch in (1, 0))
    libraries = Skewed(f"4.{minor}.0" for minor in range(57, 37, -1))
    models = {name: identify_gpu(name) for name in CARDS}
    machines = []
    for _ in range(count):
        name = cards.draw(chance)
        card, system = models[name], systems.draw(chance)
        packages = {"torch": torches.draw(chance), "transformers": libraries.draw(chance)}
        facets = {"os": system, "python": pythons.draw(chance), "app": "my-ui", **packages}
        if chance.random() < 0.9:
            facets |= {"gpu": card.name, "gpu_vendor": card.vendor, "gpu_arch": card.architecture or "other"}
            facets |= {"vram": f"{CARDS[name]} GB", "driver": drivers.draw(chance)}
        hardware = Hardware(gpus=(Gpu(name=name, index=0, total_bytes=CARDS[name] * 2**30),), os=system)
        evidence = Evidence(hardware=hardware, software=Software(packages=packages), memory=TIMELINE)
        machines.append(Machine(facets, evidence, CARDS[name] <= 8))
    return machines


def _failure(chance, number, causes):
    package, function = chance.choice(PACKAGES), f"{chance.choice(WORDS)}_{number}"
    kind, message = chance.choice(MESSAGES).format(*chance.sample(WORDS, 2)).split(": ", 1)
    frames = [
        Frame(f"{chance.choice(PACKAGES)}/{chance.choice(WORDS)}.py", "forward", depth + 1) for depth in range(24)
    ]
    frame = Frame(f"{package}/{chance.choice(WORDS)}.py", function, 88)
    text = f"{kind}: {message} | {package} {function}"
    known = [(Diagnosis(cause, "likely", f"This is {cause}.", steps=("Try a smaller model.",)),) for cause in causes]
    return Failure(
        exceptions=(ExceptionInfo(kind, message, (*frames, frame)),),
        signature=Signature(1, text, (f"key-{number}",), ("the innermost frame that is not plumbing",), package, frame),
        diagnoses=(*known, ()),
        phase=chance.choice(["load", "load", "generate", "import"]),
        needs_small_card="out of memory" in message,
    )


def _events(chance, machines, total, groups) -> Iterator[Event]:
    causes = [f"{family}/{word}" for family in FAMILIES for word in WORDS]
    failures = Skewed(_failure(chance, n, chance.choices(causes, k=n % 3)) for n in range(groups))
    installs, models = Skewed(range(len(machines)), 0.4), Skewed(_model(chance, number) for number in range(500))
    unseen, start_s, made = list(failures.items), time.time() - DAYS * 86_400, 0
    while True:
        # Every group is made once, at an even pace over the first two thirds of the time.
        behind = unseen and (len(failures.items) - len(unseen)) * total / groups <= made * 1.5
        failure, install = unseen.pop() if behind else failures.draw(chance), installs.draw(chance)
        while failure.needs_small_card and not machines[install].small and chance.random() < 0.9:
            install = installs.draw(chance)
        diagnoses, machine = chance.choice(failure.diagnoses), machines[install]
        release = RELEASES[max(made * len(RELEASES) // total - int(chance.expovariate(0.5)), 0)]
        facets = machine.facets | models.draw(chance) | {"release": release, "phase": failure.phase}
        facets |= {"cause": diagnoses[0].id} if diagnoses else {}
        while True:
            yield Event(
                id=f"{chance.getrandbits(128):032x}",
                time=datetime.fromtimestamp(start_s + made * DAYS * 86_400 / total, timezone.utc),
                source="agent",
                exceptions=failure.exceptions,
                install=f"install-{install}",
                signature=failure.signature,
                facets=facets,
                evidence=machine.evidence,
                diagnoses=diagnoses,
            )
            made += 1
            if chance.random() >= REPEAT_CHANCE:
                break


def _model(chance, number):
    kind = Skewed(range(len(FORMATS))).draw(chance)
    known = {"format": FORMATS[kind], "loader": LOADERS[kind]} if chance.random() < 0.85 else {}
    return known | {"model": f"model-{number}", "architecture": chance.choice(ARCHITECTURES), "dtype": "float16"}


def _usage(chance, machine):
    kind = chance.randrange(len(FORMATS))
    return UsageCount(
        phase=chance.choice(["load", "generate"]),
        gpu=machine.facets.get("gpu"),
        format=FORMATS[kind],
        loader=LOADERS[kind],
        release=chance.choice(RELEASES),
        succeeded=chance.randrange(1, 200),
        failed=chance.randrange(12 if machine.small else 3),
    )


def _triage(store, project_id, group_ids):
    quarter = len(group_ids) // 4
    with store.writing() as connection:
        for start in range(0, 2 * quarter, triage.MAX_BULK):
            chosen = group_ids[start : min(start + triage.MAX_BULK, 2 * quarter)]
            triage.resolve(connection, project_id, chosen, "maintainer", RELEASES[-1])
        for group_id in group_ids[2 * quarter : 3 * quarter]:
            triage.ignore(connection, project_id, [group_id], "maintainer")
        for start in range(3 * quarter, len(group_ids) - 4, 5):
            merging.merge(connection, project_id, group_ids[start : start + 5], "maintainer")
