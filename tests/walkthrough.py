"""Follows a page as its reader would, and holds each `text` block to what was printed before it."""

import contextlib
import doctest
import io
import re
import runpy
import shlex
import sys
from pathlib import Path

from tests import stages
from tests.commands import PROJECT, run
from tests.pages import fenced

_VARYING = re.compile(r" in [\d.]+ s$| \([\d.]+ KiB\)$", re.MULTILINE)


def walk_through(name, folder, monkeypatch):
    """A YAML block that starts with `# NAME` is saved as that file. In `text`, ... is anything."""
    (folder / "examples").symlink_to(PROJECT / "examples")
    monkeypatch.chdir(folder)
    stages.use(monkeypatch)
    scope, printed = {"__name__": __name__}, ""
    for language, text in fenced(name):
        if language == "text":
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            shown, printed = _VARYING.sub("", text), _VARYING.sub("", printed)
            assert doctest.OutputChecker().check_output(shown, printed, flags), printed
        elif language == "yaml":
            Path(text.split()[1]).write_text(text)
        elif language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as stdout:
                exec(text, scope)
            printed = stdout.getvalue()
        else:
            lines = text.replace("\\\n", "").splitlines()
            printed = [_command(shlex.split(line, comments=True), monkeypatch) for line in lines][
                -1
            ]
    return scope


def _command(words, monkeypatch):
    program, *arguments = words
    if program == "seqbeam":
        result = run(*arguments, expect=None)
        assert result.status in (0, 3), result.stderr
        return result.stdout + result.stderr
    if program == "cat":
        return Path(*arguments).read_text()
    if program == "python":
        monkeypatch.setattr(sys, "argv", arguments)
        runpy.run_path(arguments[0], run_name="__main__")
    return ""
