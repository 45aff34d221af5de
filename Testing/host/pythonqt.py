"""PySide6 objects as PythonQt shows them, which is how Slicer's Python sees Qt."""

import inspect
import json
import sys

from PySide6 import QtCore

from Testing.real_data import DATA

# Slicer's own classes are checked against this list when the shared material is at hand.
_API_FILE = DATA.parent / "slicer-widget-api.json"
API = json.loads(_API_FILE.read_text(encoding="utf-8"))["classes"] if _API_FILE.exists() else {}


class StandIn:
    """Mixed into a Qt widget that plays one of Slicer's, whose signals carry MRML nodes."""

    def emit_signal(self, signature, *arguments):
        for slot in list(self.slots_of(signature)):
            slot(*arguments)

    def slots_of(self, signature):
        return self.__dict__.setdefault("_slots", {}).setdefault(signature, [])


def listed(name, kind):
    """Return the members of one kind that Python can see in a Slicer class and its bases."""
    members = []
    while name in API:
        members += [m["signature"] if isinstance(m, dict) else m for m in API[name][kind]]
        name = API[name]["base"]
    return members


class Proxy:
    """Properties are attributes, arguments are positional, and signals go by signature."""

    def __init__(self, target):
        object.__setattr__(self, "_target", target)

    def __eq__(self, other):
        return isinstance(other, Proxy) and other._target is self._target

    def __hash__(self):
        return id(self._target)

    def __getattr__(self, name):
        target = self._target
        if name == "name":
            return target.objectName()
        if self._is_property(name):
            return wrap(target.property(name))
        method = getattr(target, name)
        owner = next(kind for kind in type(target).__mro__ if name in vars(kind))
        if API and issubclass(owner, StandIn):
            callables = listed(type(target).__name__, "slots") + listed(
                type(target).__name__, "invokables"
            )
            if name not in {signature.split("(")[0] for signature in callables}:
                raise AttributeError(f"{type(target).__name__}.{name} is not visible from Python")
        return lambda *arguments: wrap(method(*map(unwrap, arguments)))

    def __setattr__(self, name, value):
        if not (self._is_property(name) and self._target.setProperty(name, unwrap(value))):
            raise AttributeError(f"{type(self._target).__name__} has no writable property {name}")

    def connect(self, signature, function):
        target, slot = self._target, _guarded(function)
        if isinstance(target, StandIn):
            if API and signature not in listed(type(target).__name__, "signals"):
                raise ValueError(f"{type(target).__name__} has no signal {signature}")
            target.slots_of(signature).append(slot)
            return
        if target.metaObject().indexOfSignal(signature) < 0:
            raise ValueError(f"{type(target).__name__} has no signal {signature}")
        signal = getattr(target, signature.split("(")[0])
        by_arity = (lambda: slot(), lambda a: slot(a), lambda a, b: slot(a, b))
        signal.connect(by_arity[signature.count(",") + (not signature.endswith("()"))])

    def _is_property(self, name):
        return (
            isinstance(self._target, QtCore.QObject)
            and self._target.metaObject().indexOfProperty(name) >= 0
        )


def constructor(kind):
    """Return what `qt` or `slicer` offers under a class's name."""
    return lambda *arguments: wrap(kind(*map(unwrap, arguments)))


def wrap(value):
    if isinstance(value, list):
        return [wrap(item) for item in value]
    return Proxy(value) if isinstance(value, QtCore.QObject) else value


def unwrap(value):
    return value._target if isinstance(value, Proxy) else value


def _guarded(function):
    """Like PythonQt, pass only as many arguments as the function takes, and only print errors."""
    parameters = inspect.signature(function).parameters.values()
    most = None if any(p.kind == p.VAR_POSITIONAL for p in parameters) else len(parameters)

    def slot(*arguments):
        try:
            function(*arguments[:most])
        except Exception:
            sys.excepthook(*sys.exc_info())

    return slot
