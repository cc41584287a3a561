"""transformers' Trainer, which by default logs the average of earlier losses in place of one that is NaN."""

from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from tensortriage.agent import Agent
from tensortriage.evidence.activity import Activity
from tensortriage.evidence.silent.losses import LossLog
from tensortriage.runtime.patches import Patches
from tensortriage_core.event import NAN_LOSS, ExceptionInfo


def watch_losses(agent: Agent, patches: Patches, module: ModuleType) -> None:
    logs: WeakKeyDictionary[Any, LossLog | None] = WeakKeyDictionary()  # None once a run has had its event

    def judge(trainer: Any, log: LossLog | None, has_ended: bool) -> None:
        if log and (training := log.failure(trainer, has_ended=has_ended)):
            logs[trainer] = None
            failure = ExceptionInfo(NAN_LOSS, "The training loss became NaN or infinite, and training carried on.")
            agent.client.capture_silent(failure, Activity("train", trainer.model), training=training)

    def stepped(loss: Any, trainer: Any, model: object = None, inputs: object = None, *_: Any, **__: Any) -> None:
        if log := logs[trainer] if trainer in logs else logs.setdefault(trainer, LossLog()):
            log.add(trainer, loss, inputs)
            judge(trainer, log, has_ended=False)

    def ended(result: object, trainer: Any, *_: Any, **__: Any) -> None:
        judge(trainer, logs.get(trainer), has_ended=True)
        logs.pop(trainer, None)

    patches.observe_result(module.Trainer, "training_step", stepped)
    patches.observe_result(module.Trainer, "train", ended)
