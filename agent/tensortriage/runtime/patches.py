"""Watches calls to other people's functions, without changing what they do, and undoes it all on request."""

import functools
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, ModuleType
from typing import Any, TypeVar

from tensortriage.runtime import imports
from tensortriage.runtime.call_scope import CallScope
from tensortriage.runtime.guard import guarded
from tensortriage.runtime.invisible_frames import hide_from_traceback, hide_from_warnings

T = TypeVar("T")
After = Callable[[], object]
_ABSENT = object()


class Patches:
    """All that one integration has changed."""

    def __init__(self) -> None:
        self.active = True
        self.replaced: list[tuple[object, str]] = []
        self._undo_steps: list[After] = []

    def observe(self, owner: object, name: str, before: Callable[..., After | None]) -> None:
        """Call `before` with the arguments of each call to a module's function or a class's method.

        It may return a function to be called after the original has returned or raised. Errors in either go nowhere.
        """
        original = getattr(owner, name)
        is_finalizing, hide = sys.is_finalizing, hide_from_traceback  # By then this module's globals may be gone.

        @functools.wraps(original)
        def observed(*args: Any, **kwargs: Any) -> Any:
            after = None
            if self.active and not is_finalizing():
                with guarded(name):
                    after = before(*args, **kwargs)
            try:
                return original(*args, **kwargs)
            except BaseException as error:
                hide(error)
                raise
            finally:
                if after is not None:
                    with guarded(name):
                        after()

        hide_from_warnings(observed)
        self.replace(owner, name, observed)

    def observe_result(self, owner: object, name: str, after: Callable[..., object]) -> None:
        """Call `after` with the result of each call that returns, followed by the call's arguments."""
        original, as_held = _unwrapped(vars(owner)[name] if name in vars(owner) else getattr(owner, name))
        is_finalizing, hide = sys.is_finalizing, hide_from_traceback

        @functools.wraps(original)
        def observed(*args: Any, **kwargs: Any) -> Any:
            try:
                result = original(*args, **kwargs)
            except BaseException as error:
                hide(error)
                raise
            if self.active and not is_finalizing():
                with guarded(name):
                    after(result, *args, **kwargs)
            return result

        hide_from_warnings(observed)
        self.replace(owner, name, as_held(observed))

    def observe_awaited(self, owner: object, name: str, after: Callable[..., object]) -> None:
        """The same for a function that may be a coroutine's."""
        from inspect import iscoroutinefunction

        if not iscoroutinefunction(original := getattr(owner, name)):
            return self.observe_result(owner, name, after)

        @functools.wraps(original)
        async def observed(*args: Any, **kwargs: Any) -> Any:
            try:
                result = await original(*args, **kwargs)
            except BaseException as error:
                hide_from_traceback(error)
                raise
            if self.active:
                with guarded(name):
                    after(result, *args, **kwargs)
            return result

        hide_from_warnings(observed)
        return self.replace(owner, name, observed)

    def surround(self, owner: object, name: str, around: Callable[..., CallScope]) -> None:
        """Run each call inside what `around` makes of its arguments, which must not raise.

        The owner must define the function itself. It may be a coroutine, a generator or any kind of method.
        """
        from tensortriage.runtime.wrappers import wrap

        original, as_held = _unwrapped(vars(owner)[name])
        self.replace(owner, name, as_held(wrap(original, around)))

    def replace(self, owner: object, name: str, new: Any) -> None:
        is_builtin = isinstance(owner, ModuleType) and isinstance(getattr(owner, name, None), BuiltinFunctionType)
        if is_builtin and not isinstance(new, BuiltinFunctionType):
            new = _like_builtin(getattr(owner, name), new)
        if isinstance(owner, ModuleType):  # so that pickle finds it, as in `Process(target=os._exit)`
            new.__module__, new.__qualname__ = owner.__name__, name
        self.replaced.append((owner, name))
        self.on_undo(functools.partial(_restore, owner, name, vars(owner).get(name, _ABSENT), new))
        setattr(owner, name, new)

    def append(self, registered: list[T], item: T) -> None:
        registered.append(item)
        self.on_undo(functools.partial(registered.remove, item))

    def when_imported(self, module_name: str, then: imports.OnImport) -> None:
        self.on_undo(functools.partial(imports.cancel, module_name, then))
        imports.when_imported(module_name, then)

    def on_undo(self, step: After) -> None:
        self._undo_steps.append(step)

    def undo(self) -> None:
        self.active = False
        while self._undo_steps:
            with guarded("undo"):
                self._undo_steps.pop()()


def _unwrapped(held: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The function in any kind of method, and what makes that kind of another function."""
    return (held.__func__, type(held)) if isinstance(held, classmethod | staticmethod) else (held, lambda it: it)


def _like_builtin(original: Any, wrapper: Any) -> Any:
    """Unlike a function, a builtin does not become a method in a class, and is listed in sets like `os.supports_fd`."""
    members = {
        "__call__": staticmethod(wrapper),
        "__class__": BuiltinFunctionType,
        "__getattr__": lambda _, name: getattr(original, name),
        "__eq__": lambda self, other: other is self or original == other,
        "__hash__": lambda _: hash(original),
        "__repr__": lambda _: repr(original),
        "__reduce_ex__": lambda self, _: self.__qualname__,
    }
    return functools.update_wrapper(type("builtin", (), members)(), original)


def _restore(owner: object, name: str, earlier: object, ours: object) -> None:
    """Where the host has since put a hook over ours, both stay, and ours only passes calls on."""
    if vars(owner).get(name) is not ours:
        return
    if earlier is _ABSENT:
        delattr(owner, name)
    else:
        setattr(owner, name, earlier)
