"""Prints what a program may rely on, a promise to a line, for whichever version Python imports."""

import enum
import inspect
import pkgutil
import typing
from importlib import import_module
from unittest import mock

import msgspec
import typer
from prometheus_client.metrics import MetricWrapperBase

import flight_recorder
import flight_recorder.testing
import flight_recorder_processor
from flight_recorder_processor.cli.main import app
from flight_recorder_processor.web.app import build_app
from flight_recorder_proto.record_pb2 import DESCRIPTOR

# Not a promise but a demand, so an old name must gain none.
REQUIRES = " requires "


def python(name, thing):
    yield name
    if inspect.isclass(thing):
        yield from (f"{name} is a {base.__name__}" for base in thing.__mro__ if base.__module__ == "builtins")
        for member in dir(thing):
            if not member.startswith("_") or member in ("__init__", "__enter__"):
                yield from python(f"{name}.{member}", getattr(thing, member))
        yield from fields(name, thing)
    elif inspect.isfunction(thing):
        for place, each in enumerate(inspect.signature(thing).parameters.values()):
            yield f"{name} takes {each.name}"
            if each.kind is not each.KEYWORD_ONLY:
                yield f"{name} takes {each.name} as number {place}"
            if each.default is not each.empty:
                yield f"{name} has {each.name}={each.default!r}"
            elif each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                yield f"{name}{REQUIRES}{each.name}"


def fields(path, kind, within=()):
    """Those of an answer or of the configuration, at every depth."""
    if typing.get_origin(kind) is typing.Literal:
        yield from (f"{path} may be {value!r}" for value in typing.get_args(kind))
    elif inspect.isclass(kind) and issubclass(kind, msgspec.Struct) and kind not in within:
        path += f"[{tag}]" if (tag := kind.__struct_config__.tag) else ""
        yield path
        for field in msgspec.structs.fields(kind):
            yield f"{path}.{field.encode_name}"
            if type(None) not in typing.get_args(field.type) and path.startswith("flight_recorder"):
                yield f"{path}.{field.encode_name} is never null"
            if field.required and path.startswith("config.toml"):
                yield f"{path}{REQUIRES}{field.encode_name}"
            if isinstance(field.default, str | int | float):
                yield f"{path}.{field.encode_name}={field.default!r}"
            yield from fields(f"{path}.{field.encode_name}", field.type, (*within, kind))
    elif kind in (str, int, float, bool):
        yield f"{path} may be a {kind.__name__}"
    else:
        for part in typing.get_args(kind):
            yield from fields(path, part, within)


def commands(name, command):
    yield name
    for place, each in enumerate(each for each in command.params if each.param_type_name == "argument"):
        yield f"{name} takes argument {place}"
        yield from [f"{name}{REQUIRES}argument {place}"] * each.required
    for each in (each for each in command.params if each.param_type_name == "option"):
        for flag in each.opts + each.secondary_opts:
            yield f"{name} {flag}{'' if each.is_flag else ' VALUE'}{'...' * each.multiple}"
            yield f"{name} {flag} is {each.default!r} unless given"
            yield from (f"{name} {flag} {choice}" for choice in choices(each))
            yield from [f"{name} {flag} from ${each.envvar}"] * bool(each.envvar)
            yield from [f"{name}{REQUIRES}{flag}"] * each.required
    for part in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from commands(f"{name} {part}", command.get_command(None, part))


def choices(option):
    kind = option.type_descriptor.annotation
    for part in (kind, *typing.get_args(kind)):
        if typing.get_origin(part) is typing.Literal:
            yield from typing.get_args(part)
        elif isinstance(part, enum.EnumType):
            yield from (member.value for member in part)


def messages(enums, types):
    yield from (f"{each.full_name} {value.name} = {value.number}" for each in enums for value in each.values)
    for message in types:
        yield from (f"{each.full_name} = {each.number}, of type {each.type}" for each in message.fields)
        yield from messages(message.enum_types, message.nested_types)


def surface():
    for module in (flight_recorder, flight_recorder.testing, flight_recorder_processor):
        for name in module.__all__:
            yield from python(f"{module.__name__}.{name}", getattr(module, name))
    yield from commands("flight-recorder", typer.main.get_command(app))
    yield from messages(DESCRIPTOR.enum_types_by_name.values(), DESCRIPTOR.message_types_by_name.values())
    parts = [mock.MagicMock(**{"config.witness": None}) for _ in inspect.signature(build_app).parameters]
    with mock.patch(f"{build_app.__module__}.App", lambda routes, _: routes):
        yield from (f"{route.method} {route.path} for {route.rule}" for route in build_app(*parts))

    # These have moved between private modules, so they are looked for.
    for found in pkgutil.walk_packages(flight_recorder_processor.__path__, "flight_recorder_processor."):
        for name, thing in vars(import_module(found.name)).items() if "__main__" not in found.name else ():
            if name == "Config" or found.name.endswith(".questions"):
                yield from fields("config.toml" if name == "Config" else f"question {name}", thing)
            elif isinstance(thing, MetricWrapperBase):
                yield f"metric {thing._name}, a {thing._type} by {thing._labelnames}"


if __name__ == "__main__":
    print("\n".join(sorted(set(surface()))))
