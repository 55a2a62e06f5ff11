"""The settings of one TFMD feature: its type and domain, shape and counts, and presence."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from tensorflow_metadata.proto.v0 import schema_pb2

from seqbeam.schemas.conversion import Notes, Settings
from seqbeam.schemas.dtypes import shortest

TYPES = {schema_pb2.INT: "int64", schema_pb2.FLOAT: "float32", schema_pb2.BYTES: "bytes"}
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


class FeatureReader:
    """Clears from the message each rule that it carries over, or writes a note about."""

    def __init__(
        self, feature: schema_pb2.Feature, is_sequence: bool, tensors: Sequence[Any], notes: Notes
    ) -> None:
        self._feature = feature
        self._is_sequence = is_sequence
        self._tensors = tensors
        self._notes = notes
        self._settings: Settings = {"type": TYPES[feature.type]}

    def settings(self, steps_may_be_unset: bool) -> Settings:
        self._read_domain()
        has_unset_steps = self._is_sequence and steps_may_be_unset
        has_unset_steps &= not self._feature.HasField("shape")  # TFDV then saw none.
        counts = self._read_counts()
        self._read_shape(counts)
        self._read_tensors()
        self._bind_counts(counts)
        self._read_presence()
        if has_unset_steps:
            self._allow_unset_steps()
        return self._settings

    def _note(self, remark: str) -> None:
        self._notes.add(remark, self._feature.name)

    def _read_domain(self) -> None:
        feature, settings = self._feature, self._settings
        match settings["type"], feature.WhichOneof("domain_info"):
            case "int64", "int_domain":
                settings |= _take(feature.int_domain, "min", "max")
            case "int64", "bool_domain":
                settings["type"] = "bool"
                feature.ClearField("bool_domain")
            case "float32", "float_domain":
                self._read_float_domain()
            case "bytes", "string_domain":
                self._read_string_domain()

    def _read_float_domain(self) -> None:
        rules = _take(self._feature.float_domain, "min", "max", "disallow_nan", "disallow_inf")
        bounds: Settings = {key: shortest(rules[key]) for key in ("min", "max") if key in rules}
        if rules.get("disallow_inf"):
            bounds["min"] = max(bounds.get("min", -math.inf), -_LARGEST_FLOAT)
            bounds["max"] = min(bounds.get("max", math.inf), _LARGEST_FLOAT)
        if rules.get("disallow_nan"):
            bounds = bounds or {"min": -math.inf}  # NaN fails any bound.
        elif bounds:
            self._note("`min` and `max` also reject NaN, which the `float_domain` allows")
        self._settings |= bounds

    def _read_string_domain(self) -> None:
        feature = self._feature
        self._settings["type"] = "string"
        if values := tuple(feature.string_domain.value):
            if feature.distribution_constraints.min_domain_mass < 1:
                self._note("The vocabulary is not carried over, as `min_domain_mass` is below 1")
            else:
                self._settings["values"] = values
        feature.ClearField("string_domain")
        feature.ClearField("distribution_constraints")

    def _read_counts(self) -> Settings:
        """The bounds on the values of a record, or of a step. Those on steps go to the settings."""
        feature = self._feature
        levels = feature.value_counts.value_count
        if feature.HasField("value_count"):
            levels = [feature.value_count]
            if self._is_sequence:
                self._note("`value_count` is read as that of each step, not as a count of steps")
        elif self._is_sequence and len(levels) == 2:
            steps = _take(levels[0], "min", "max")
            self._settings |= {f"{key}_steps": bound for key, bound in steps.items()}
        elif len(levels) != 1:
            return {}
        counts = _take(levels[-1], "min", "max")
        feature.ClearField(feature.WhichOneof("shape_type"))
        return counts

    def _read_shape(self, counts: Settings) -> None:
        self._settings["shape"] = () if counts == {"min": 1, "max": 1} else (None,)
        if not self._feature.HasField("shape"):
            return
        shape = _sizes(self._feature.shape)
        if self._is_sequence and len(shape) == 2:  # As TFDV infers it: steps, then values.
            steps, shape = shape[0], shape[1:]
            self._settings |= {"min_steps": steps, "max_steps": steps}
        elif self._is_sequence and len(shape) > 2:
            self._note("`shape` is read as that of one step; if it counts the steps too, edit it")
        if None not in shape[1:]:
            self._settings["shape"] = shape
            self._feature.ClearField("shape")

    def _read_tensors(self) -> None:
        """A representation gives a shape to a feature that has none, and a default."""
        settings = self._settings
        for tensor in self._tensors:
            partitions = tensor.ragged_tensor.partition
            if tensor.HasField("dense_tensor"):
                self._read_dense_tensor(tensor.dense_tensor)
            elif tensor.HasField("sparse_tensor") or any(p.row_length for p in partitions):
                self._note("A tensor made of several features is read as a column for each")
            elif partitions:
                shape = (None, *(partition.uniform_row_length for partition in partitions))
                if settings["shape"] == (None,):
                    settings["shape"] = shape
                elif settings["shape"][1:] != shape[1:]:
                    self._note("A `ragged_tensor` of another shape is not carried over")

    def _read_dense_tensor(self, dense: Any) -> None:
        settings, shape = self._settings, _sizes(dense.shape)
        if settings["shape"] == (None,) or (settings["shape"] == () and _size(shape) == 1):
            settings["shape"] = shape
        if None in settings["shape"] or _size(settings["shape"]) != _size(shape):
            self._note("A `dense_tensor` of another shape is not carried over")
        elif kind := dense.default_value.WhichOneof("kind"):
            default = getattr(dense.default_value, kind)
            default = shortest(default) if kind == "float_value" else default
            if repr(settings.setdefault("default", default)) != repr(default):
                self._note("A second `default_value` is not carried over")

    def _bind_counts(self, counts: Settings) -> None:
        """TFMD counts values, and a null dimension counts its elements."""
        shape = self._settings["shape"]
        size = max(_size(shape), 1)
        if None not in shape:
            if not counts.get("min", size) <= size <= counts.get("max", size):
                self._note("A `value_count` that contradicts the shape is not carried over")
            return
        if "min" in counts:
            self._settings["min_count"] = -(-counts["min"] // size)
        if "max" in counts:
            self._settings["max_count"] = counts["max"] // size

    def _read_presence(self) -> None:
        feature, settings = self._feature, self._settings
        is_stated = feature.HasField("presence")
        presence = feature.presence
        is_always = presence.min_fraction >= 1
        if presence.min_count <= is_always:
            presence.ClearField("min_count")
        if is_always or not presence.min_fraction:
            presence.ClearField("min_fraction")
        if None not in settings["shape"]:
            settings["required"] = is_always or "default" in settings
            if is_always and "default" in settings:
                self._note("`presence` is not checked, as the default fills a gap")
            return
        if is_stated or settings.get("min_count") or settings.get("min_steps"):
            settings["required"] = is_always
        if is_always and not settings.get("min_steps" if self._is_sequence else "min_count"):
            self._note("`presence` is not checked, as an absent list reads as an empty one")

    def _allow_unset_steps(self) -> None:
        """To TFDV, presence is that of the list, and counts are those of the steps that are set."""
        settings = self._settings
        needs_values = None not in settings["shape"] or settings.get("min_count")
        if needs_values and settings.get("required", True) and "default" not in settings:
            settings["required"] = False
            self._note("`presence` is not checked, so that a step may be unset, as TFDV allows")


def _take(message: Any, *fields: str) -> Settings:
    taken = {field: getattr(message, field) for field in fields if message.HasField(field)}
    for field in taken:
        message.ClearField(field)
    return taken


def _sizes(shape: schema_pb2.FixedShape) -> tuple[int | None, ...]:
    return tuple(None if dimension.size == -1 else dimension.size for dimension in shape.dim)


def _size(shape: Sequence[int | None]) -> int:
    return math.prod(size for size in shape if size is not None)
