"""Makes a command of a Python function: its flags are read, and its errors become statuses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from seqbeam.pipelines.cli import terminal
from seqbeam.pipelines.cli.arguments import CommandLine
from seqbeam.schemas.errors import SchemaError
from seqbeam.transforms.errors import DataError, RunError, UsageError

FAILED, WRONG_USE, BAD_DATA, INTERRUPTED = 1, 2, 3, 130


@dataclass(frozen=True)
class Command:
    """`show` prints the function's result, or the `summary` that its DataError carries."""

    function: Callable[..., Any]
    show: Callable[[Any], object] | None = None
    as_json: Callable[[Any], str] | None = None

    @property
    def command_line(self) -> CommandLine:
        return CommandLine(self.function, has_json=self.as_json is not None)

    def __call__(self, arguments: Sequence[str]) -> int:
        try:
            with terminal.speaking():
                self._run(self.command_line.keywords(arguments))
        except (SchemaError, UsageError) as error:
            return _report(error, WRONG_USE)
        except DataError as error:
            return _report(error, BAD_DATA)
        except KeyboardInterrupt as error:
            terminal.error(f"interrupted. {' '.join(getattr(error, '__notes__', ()))}")
            return INTERRUPTED
        except (OSError, RunError) as error:
            return _report(error, FAILED)
        return 0

    def _run(self, keywords: dict[str, Any]) -> None:
        as_json, result = self.as_json if keywords.pop("json", False) else None, None
        try:
            result = self.function(**keywords)
        except DataError as error:
            result = error.summary
            raise
        finally:
            if result is not None and as_json:
                terminal.say(as_json(result))
            elif result is not None and self.show:
                self.show(result)


def _report(error: Exception, status: int) -> int:
    terminal.error("\n".join([str(error), *getattr(error, "__notes__", ())]))
    return status
