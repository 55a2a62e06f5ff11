"""What the readers of other schema formats share: notes on lost rules, and the final assembly."""

from collections.abc import Mapping
from typing import Any

from seqbeam.schemas.model import RESERVED_COLUMNS, Schema

#: The fields of a Feature by name, not yet checked.
Settings = dict[str, Any]


class Notes:
    """Gathers remarks, so that one that holds for many features is said once."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = {}

    def add(self, remark: str, name: str | None = None) -> None:
        names = self._names.setdefault(remark, {})
        if name is not None:
            names[name] = None

    def sentences(self) -> list[str]:
        return [
            f"{remark}: {', '.join(map(repr, names))}" if names else remark
            for remark, names in self._names.items()
        ]


def assemble(
    context: Mapping[str, Settings], sequence: Mapping[str, Settings], notes: Notes, **rest: Any
) -> Schema:
    """The schema, with the later of two clashing columns renamed: other formats allow a clash."""
    sections: dict[str, Any] = {"context": dict(context), "sequence": dict(sequence)}
    wanted = [
        (section, key, str(settings.get("column") or key))
        for section, features in sections.items()
        for key, settings in features.items()
    ]
    last_number = dict.fromkeys(RESERVED_COLUMNS, 1)
    taken = {name.casefold() for *_, name in wanted}
    for section, key, name in wanted:
        folded = name.casefold()
        if folded not in last_number:
            last_number[folded] = 1
            continue
        last_number[folded] += 1
        while f"{folded}_{last_number[folded]}" in taken:
            last_number[folded] += 1
        column = f"{name}_{last_number[folded]}"
        taken.add(column.casefold())
        sections[section][key] = sections[section][key] | {"column": column}
        notes.add(f"The name of {section} feature {key!r} is taken, so its column is {column!r}")
    return Schema(**sections, **rest)
