"""A Schema from annotated classes: plain ones, dataclasses, NamedTuples and the like."""

import dataclasses
import datetime
import enum
import inspect
import types
import typing
import warnings
from collections import abc
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

import numpy as np
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from seqbeam.schemas import dtypes
from seqbeam.schemas.conversion import Settings
from seqbeam.schemas.errors import SchemaError
from seqbeam.schemas.model import Schema

_TYPES: dict[Any, str] = {
    int: "int64",
    float: "float32",
    str: "string",
    bytes: "bytes",
    bool: "bool",
    datetime.datetime: "timestamp",
}
_TYPES |= {
    np.dtype(name).type: name for name in (*dtypes.INTEGER_TYPES, *dtypes.FLOAT_TYPES, "bool")
}
_NO_DEFAULT = dataclasses.MISSING


def schema_from_class(context: type | None = None, sequence: type | None = None) -> Schema:
    """The schema with a feature for each annotated field. docs/schema-formats.md lists the types.

    The fields of `sequence` are feature lists, typed as one step. So are those of `Step` where a
    context field is a `list[Step]`, and these are aligned.
    """
    sections: dict[str, Any] = {"context": {}, "sequence": {}}
    aligned: list[tuple[str, ...]] = []

    def add(section: str, field: str, hint: Any, default: Any) -> str:
        try:
            settings = _settings(hint, default)
        except SchemaError as error:
            raise SchemaError(error.problem, (section, field)) from None
        key = str(settings.pop("name", field))
        if key in sections[section]:
            raise SchemaError("two fields read this feature. Remove one.", (section, key))
        sections[section][key] = settings if key == field else {"column": field} | settings
        return key

    for field, hint, default in _fields(context):
        if step := _step_class(hint):
            keys = tuple(add("sequence", *step_field) for step_field in _fields(step))
            aligned += [keys] if len(keys) > 1 else []
        else:
            add("context", field, hint, default)
    for step_field in _fields(sequence):
        add("sequence", *step_field)
    return Schema(**sections, aligned=tuple(aligned))


def _fields(cls: type | None) -> Iterator[tuple[str, Any, Any]]:
    """The name, type and default of each field."""
    if cls is None:
        return
    if not isinstance(cls, type):
        raise SchemaError(f"expected a class with type annotations, found {cls!r:.60}.")
    try:
        hints = typing.get_type_hints(cls, include_extras=True)
    except NameError as error:
        problem = f"{error}. Define the types that it uses at the top level of a module."
        raise SchemaError(problem, (cls.__name__,)) from None
    for name, hint in hints.items():
        if typing.ClassVar not in (hint, get_origin(hint)):
            if issubclass(cls, BaseModel):
                hint = Annotated[hint, cls.model_fields[name]]
            is_optional = name in getattr(cls, "__optional_keys__", ())
            is_optional &= get_origin(hint) is not Required  # A quoted one is not in those keys.
            yield name, hint, None if is_optional else _default(cls, name)


def _default(cls: type, name: str) -> Any:
    if issubclass(cls, BaseModel):
        info = cls.model_fields[name]
        return _NO_DEFAULT if info.is_required() else info.get_default(call_default_factory=True)
    if field := getattr(cls, "__dataclass_fields__", {}).get(name):
        return field.default if field.default_factory is _NO_DEFAULT else field.default_factory()
    if issubclass(cls, tuple):
        return getattr(cls, "_field_defaults", {}).get(name, _NO_DEFAULT)
    default = getattr(cls, name, _NO_DEFAULT)
    is_no_value = inspect.isdatadescriptor(default) or inspect.isroutine(default)  # Slots, methods.
    return _NO_DEFAULT if is_no_value else default


def _step_class(hint: Any) -> type | None:
    hint = get_args(hint)[0] if get_origin(hint) is Annotated else hint
    if get_origin(hint) not in (list, abc.Sequence) or not get_args(hint):
        return None
    item = get_args(hint)[0]
    has_fields = isinstance(item, type) and any(map(inspect.get_annotations, item.__mro__))
    return item if has_fields and not issubclass(item, enum.Enum) else None


def _settings(hint: Any, default: Any) -> Settings:
    settings = _of_type(hint)
    if default is None:
        settings["required"] = False
    elif default is not _NO_DEFAULT and not (isinstance(default, list | tuple) and not default):
        settings["default"] = _checked_default(default, settings)
    elif default is not _NO_DEFAULT and None not in settings["shape"]:
        raise SchemaError("an empty default does not fit a fixed shape. Give values, or None.")
    return settings


def _of_type(hint: Any) -> Settings:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        settings = _of_type(arguments[0])
        for extra in arguments[1:]:
            settings |= extra if isinstance(extra, dict) else _of_constraint(extra, settings)
        return settings
    if origin is Required or origin is NotRequired:
        return _of_type(arguments[0]) | ({"required": False} if origin is NotRequired else {})
    if origin in (Union, types.UnionType) and len(arguments) == 2 and types.NoneType in arguments:
        return _of_type(arguments[arguments[0] is types.NoneType]) | {"required": False}
    if origin in (list, abc.Sequence, tuple) and arguments:
        is_fixed = origin is tuple and arguments[-1] is not ...
        item = _of_type(arguments[0])
        if item.get("required", True) and (
            not is_fixed or all(it == arguments[0] for it in arguments)
        ):
            return item | {"shape": (len(arguments) if is_fixed else None, *item["shape"])}
    elif origin is Literal or isinstance(hint, enum.EnumType):
        values = [_plain(value) for value in arguments or hint]
        if len(kinds := set(map(type, values))) == 1 and kinds <= _TYPES.keys():
            return {"type": _TYPES[kinds.pop()], "shape": (), "values": values}
    elif isinstance(hint, type) and hint in _TYPES:
        return {"type": _TYPES[hint], "shape": ()}
    raise SchemaError(
        f"a record cannot carry {inspect.formatannotation(hint)}. Use int, float, str, bytes, "
        "bool, datetime, a NumPy number, a Literal or an Enum, or a list or tuple of one of these."
    )


def _of_constraint(constraint: Any, settings: Settings) -> Settings:
    """pydantic's bounds as rules. Any other of its constraints draws a warning."""
    if not type(constraint).__module__.startswith(("pydantic", "annotated_types")):
        return {}
    if isinstance(constraint, FieldInfo | abc.Iterable):
        parts = constraint.metadata if isinstance(constraint, FieldInfo) else constraint
        return {key: rule for part in parts for key, rule in _of_constraint(part, settings).items()}
    for name, rule, step in (
        ("ge", "min", 0),
        ("le", "max", 0),
        ("gt", "min", 1),
        ("lt", "max", -1),
    ):
        bound = getattr(constraint, name, None)
        if bound is not None and (not step or settings["type"] in dtypes.INTEGER_TYPES):
            return {rule: bound + step}
    warnings.warn(f"no rule stands for {constraint!r}, so it is not checked.", stacklevel=2)
    return {}


def _checked_default(default: Any, settings: Settings) -> Any:
    """As strict as TensorFlow: no text for a number, no float for an integer, no filling."""
    values = np.array(default, object)
    type_name, shape = settings["type"], tuple(settings["shape"])
    allowed: tuple[type, ...] = (int, np.integer, np.bool_)
    if type_name in dtypes.BYTES_TYPES:
        allowed = (str, bytes)
    elif type_name in dtypes.FLOAT_TYPES:
        allowed += (float, np.floating)
    elif type_name == "timestamp":
        allowed += (datetime.datetime,)
    plain = [_plain(value) for value in values.flat]
    if None not in shape and (
        values.shape != shape or not all(isinstance(v, allowed) for v in plain)
    ):
        raise SchemaError(
            f"the default {default!r:.60} is no {type_name} of shape {list(shape)}. Change the "
            "default or the annotation."
        )
    return np.array(plain, object).reshape(values.shape).tolist()


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, enum.Enum) else value
