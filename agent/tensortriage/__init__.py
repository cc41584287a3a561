"""Reads the cause of a model's failure out of the failing process."""

from tensortriage.api import capture_exception, flush, init, shutdown
from tensortriage.api import load_ipython_extension as load_ipython_extension
from tensortriage.api import unload_ipython_extension as unload_ipython_extension
from tensortriage.integrations.phases import generating, loading

__all__ = ["capture_exception", "flush", "generating", "init", "loading", "shutdown"]
