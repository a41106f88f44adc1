"""Follows the manual's steps in the current folder, as a reader would."""

import doctest
import io
import re
import shlex
import subprocess
import traceback
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from pathlib import Path

from support import stand_ins
from support.boards import wait_for
from tosmith.cli import main

_READY = re.compile("Scheduler at|Registered to")  # in the logs of Dask's programs


class Reader(ExitStack):
    """Its Python blocks share `names`. Leaving the context ends the commands that it started with `&`."""

    def __init__(self, page, in_process=True):
        super().__init__()
        self.page, self.in_process, self.names = page, in_process, {}

    def follow(self, step):
        if step.file:
            _edit(Path(step.file), step)
            stand_ins.provide(Path.cwd(), step.text if step.file.endswith(".toml") else "")
            return
        stand_ins.provide(Path.cwd(), step.text)
        status, output = self._python(step) if step.kind == "python" else self._command(step.text)
        is_refused = step.text.endswith("# exits with 1") or (step.shown or "").startswith("error:")
        place = f"{self.page}:{step.line}: {step.text}\n{output}"
        assert status == is_refused, place
        if step.shown:
            pattern = ".*".join(map(re.escape, re.split("…\n?", step.shown)))
            assert re.fullmatch(pattern, output, re.S), f"{place}\nbut the page shows\n{step.shown}"

    def _python(self, step):
        with redirect_stdout(io.StringIO()) as output:
            if step.text.startswith(">>>"):
                test = doctest.DocTestParser().get_doctest(step.text, {}, self.page, self.page, step.line - 1)
                test.globs = self.names
                runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
                return runner.run(test, clear_globs=False).failed, output.getvalue()
            try:
                exec(compile("\n" * (step.line - 1) + step.text, self.page, "exec"), self.names)
            except Exception:
                return 2, traceback.format_exc()
        return 0, output.getvalue()

    def _command(self, command):
        program, *arguments = shlex.split(command, comments=True)
        if command.endswith("&"):
            return 0, self._start([program, *arguments[:-1]])
        if program == "tosmith" and self.in_process:
            return _tosmith(arguments)
        done = subprocess.run(
            command, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        return done.returncode, done.stdout.decode()

    def _start(self, words):
        log = Path("-".join(words[:2]) + ".log")
        with log.open("w") as stream:
            process = self.enter_context(subprocess.Popen(words, stdout=stream, stderr=stream))
        self.callback(process.terminate)
        wait_for(lambda: _READY.search(log.read_text()) or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        return log.read_text()


def _tosmith(arguments):
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
        try:
            main(arguments)
        except SystemExit as exit:
            return exit.code or 0, output.getvalue()
    return 0, output.getvalue()


def _edit(path, step):
    if step.kind == "write":
        assert not path.exists(), f"the example would replace {path}"
        path.parent.mkdir(parents=True, exist_ok=True)
        text = step.text
    elif step.kind == "append":
        text = f"{path.read_text('utf-8')}\n\n{step.text}"
    else:
        text = path.read_text("utf-8")
        # Each hunk is one line that goes or stays, and the lines that are added after it.
        for mark, line, added in re.findall(r"^([- ])(.*\n)((?:\+.*\n)+)", step.text, re.M):
            assert text.count(line) == 1, f"{path} must have this line once: {line}"
            text = text.replace(line, line * (mark == " ") + re.sub(r"(?m)^\+", "", added))
    path.write_text(text, "utf-8")
