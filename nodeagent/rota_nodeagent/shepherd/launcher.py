"""Turns an order into a process, or into the reason why it cannot have one."""

import errno
import os
import re
import shutil
import signal
import stat
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from rota.model.orders import Batch
from rota.model.placeholders import fill
from rota_nodeagent.protocol import Setup
from rota_nodeagent.shepherd import environment, hosts
from rota_nodeagent.shepherd.environment import Variables
from rota_nodeagent.shepherd.order import Order

_SHELL = (shutil.which("bash", path=os.defpath) or "bash", "-o", "pipefail", "-c")
_BARE_PROGRAM = re.compile(r"[\w./+@%:,-]+")
_OWN_VARIABLE = re.compile(r"\$\{((?:ROTA|CCP)_\w+)\}")
_REDIRECTS = ("stdin", "stdout", "stderr")
_UNSHARED = "if the node does not share it, send your files with --upload"
_SHORTAGES = {errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE}

# With every signal named, glibc resets each without asking first, which saves 60 system calls.
_SIGNALS = tuple(map(int, signal.valid_signals()))
_spawn = partial(os.posix_spawnp, setpgroup=0, setsigmask=(), setsigdef=_SIGNALS)


class NotLaunched(Exception):
    """The fault is the task's. An OSError from a launcher is the node's."""

    def __init__(self, reason: str, is_missing: bool = False) -> None:
        super().__init__(reason)
        self.exit_code = 127 if is_missing else 126


class Launcher:
    """Keeps what consecutive attempts share, and the files of the one that is running."""

    def __init__(self, shepherd: str, pipes: Sequence[int]) -> None:
        self._shepherd = shepherd
        self._pipes = [(os.POSIX_SPAWN_DUP2, pipe, at) for at, pipe in enumerate(pipes, 1)]
        self._account = environment.of_account()
        self._place_key: object = None
        self._place: Variables = {}
        self._batch: Batch | None = None
        self._builtin: Variables = {}
        self._variables: Variables = {}
        self._path = ""
        self._scratch = ""
        self._secrets: Variables = {}
        self._workplace = ""

    def supply(self, secrets: Variables, workplace: str) -> None:
        """For the next attempt. Secrets join its variables last, so no path or error holds one."""
        self._secrets, self._workplace = secrets, workplace

    def spawn(self, order: Order, setup: Setup, cluster: str) -> int:
        job, launch, batch = order.job, order.launch, order.batch
        if batch is not self._batch:
            self._begin_batch(order, setup, cluster)
        variables = self._variables
        command, cwd = launch.command, launch.cwd
        paths = [launch.stdin, launch.stdout, launch.stderr]
        if batch.indexes:
            step = order.serial - batch.serial
            index, item = batch.indexes[step], batch.items[step] if batch.items else None
            for name, value in launch.env.items():
                if name not in self._builtin:
                    variables[name] = fill(value, index, item)
            variables |= environment.of_instance(job.job, launch.task, order.ordinal, index, item)
            if isinstance(command, str):
                command = fill(command, index, item)
            else:
                command = [fill(word, index, item) for word in command]
        else:
            index, item = None, None
            if launch.numbered:
                number = order.ordinal
                variables |= environment.of_instance(job.job, launch.task, number, number, None)
        if job.trace:
            variables["TRACEPARENT"] = environment.traceparent(job.trace, order, setup)
        if launch.hosts:
            self._scratch = hosts.make_scratch(self._shepherd, launch)
            ccp_format = variables.get("CCP_MPI_HOSTFILE_FORMAT", "")
            variables = hosts.prepare_hosts(self._scratch, launch, ccp_format) | variables

        cwd = _resolve(cwd, variables, index, item) if cwd else ""
        self._enter(job.cwd or "", cwd, variables)
        if isinstance(command, str):
            command = [command] if _BARE_PROGRAM.fullmatch(command) else [*_SHELL, command]
        if launch.guest or not any(paths):
            return self._start(command, variables, self._pipes)
        resolved = [path and _resolve(path, variables, index, item) for path in paths]
        return self._start_redirected(command, variables, resolved)

    def tidy(self) -> None:
        """After an attempt."""
        self._secrets, self._workplace = {}, ""
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
            self._scratch = ""

    def _begin_batch(self, order: Order, setup: Setup, cluster: str) -> None:
        job, launch, batch = order.job, order.launch, order.batch
        place_key = (batch.cores, batch.gpus, setup, cluster)
        if place_key != self._place_key:
            self._place = environment.of_place(setup, self._shepherd, cluster, batch)
            pinned = [setup.cpus[core] for core in batch.cores] if setup.pin else ()
            os.sched_setaffinity(0, pinned or setup.cpus)
            self._place_key = place_key
        self._builtin = {
            **self._place,
            **environment.of_job(job),
            **environment.of_task(job, launch, batch.attempt),
        }
        self._variables = {**self._account, **job.env, **launch.env, **self._builtin}
        if batch.cores:
            self._variables.setdefault("OMP_NUM_THREADS", self._place["ROTA_CORES"])
        self._batch = batch

    def _enter(self, job_cwd: str, task_cwd: str, variables: Variables) -> None:
        """`posix_spawn` cannot change directory, so the shepherd does, each time."""
        cwd = self._workplace or _resolve(job_cwd, variables, None, None)
        if not cwd and not os.path.isdir(self._account["HOME"]):
            cwd = "/"  # as sshd does. Accounts such as nobody have no home
        if task_cwd or not cwd.startswith("/"):
            cwd = os.path.join(self._account["HOME"], cwd, task_cwd).rstrip("/") or "/"
        try:
            os.chdir(cwd)
        except OSError as error:
            advice = "" if self._workplace else f"{error.strerror}; {_UNSHARED}"
            raise _blame(f"cannot enter the working directory {cwd!r}", error, advice) from None
        variables["PWD"] = variables["CCP_WORKDIR"] = cwd

    def _start_redirected(
        self, command: Sequence[str], variables: Variables, paths: list[str | None]
    ) -> int:
        actions = list(self._pipes)
        opened: dict[int, int] = {}
        try:
            for target, path in enumerate(paths):
                if not path:
                    continue
                variables[f"CCP_{_REDIRECTS[target].upper()}"] = path
                if _is_fifo(path):  # opening one blocks, so the task must be the one to wait
                    redirect = f'exec "$@" {target}{">" if target else "<"}"$0"'
                    command = ["/bin/sh", "-c", redirect, path, *command]
                    continue
                opened[target] = _open(path, target)
                actions.append((os.POSIX_SPAWN_DUP2, opened[target], target))
            if 1 in opened and 2 in opened and os.path.sameopenfile(opened[1], opened[2]):
                actions.append((os.POSIX_SPAWN_DUP2, 1, 2))  # one offset, so neither overwrites
            return self._start(command, variables, actions)
        finally:
            for descriptor in opened.values():
                os.close(descriptor)

    def _start(
        self, command: Sequence[str], variables: Variables, actions: list[tuple[int, int, int]]
    ) -> int:
        if variables["PATH"] != self._path:  # `posix_spawnp` searches its caller's PATH
            self._path = variables["PATH"]
            os.putenv("PATH", self._path)
        if self._secrets:
            variables = variables | self._secrets
        try:
            return _spawn(command[0], [*command], variables, file_actions=actions)
        except OSError as error:
            cause = _cause(command[0], error, self._path)
            advice = _advice(command[0], cause, self._path)
            raise _blame(f"cannot run {command[0]!r}", cause, advice) from None
        except ValueError as error:  # such as an empty item for a program's name
            raise NotLaunched(f"cannot run {command[0]!r}: {error}") from None


def _resolve(path: str, variables: Variables, index: int | None, item: str | None) -> str:
    """Fills in placeholders and Rota's own variables. What either brings in stays as it is."""
    if "{" not in path:
        return path
    parts = _OWN_VARIABLE.split(path)
    if index is not None:
        parts[::2] = [fill(text, index, item) for text in parts[::2]]
    parts[1::2] = [variables.get(name, f"${{{name}}}") for name in parts[1::2]]
    return "".join(parts)


def _is_fifo(path: str) -> bool:
    try:
        return stat.S_ISFIFO(os.stat(path).st_mode)
    except OSError:
        return False


def _open(path: str, target: int) -> int:
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if target else os.O_RDONLY
    try:
        return os.open(path, flags | os.O_NOCTTY, 0o666)
    except OSError as error:
        path = os.path.abspath(path)
        folder = os.path.dirname(path)
        lacks_folder = error.errno == errno.ENOENT and not os.path.exists(folder)
        advice = f"there is no directory {folder!r}" if lacks_folder else ""
        raise _blame(f"cannot open {path!r} as {_REDIRECTS[target]}", error, advice) from None


def _blame(what: str, error: OSError, advice: str = "") -> Exception:
    if error.errno in _SHORTAGES:
        return error
    return NotLaunched(f"{what}: {advice or error.strerror}", error.errno == errno.ENOENT)


def _cause(program: str, error: OSError, path: str) -> OSError:
    """A search that met a folder closed to this account blames that, though nothing was found."""
    is_searched = error.errno == errno.EACCES and "/" not in program
    if is_searched and not shutil.which(program, os.F_OK, path):
        return OSError(errno.ENOENT, os.strerror(errno.ENOENT))
    return error


def _advice(program: str, error: OSError, path: str) -> str:
    """The kernel's words mislead when a script's first line is at fault."""
    if error.errno == errno.ENOEXEC:
        return "it is not a program for this machine; a script needs a first line like #!/bin/sh"
    if error.errno != errno.ENOENT:
        return ""
    found = shutil.which(program, path=path)
    if not found and "/" not in program:
        if os.path.isfile(program):
            return f"it is not on the PATH; for the one in the working directory, write ./{program}"
        return f"it is not on the PATH ({path})"
    if not found:
        return f"there is no {os.path.abspath(program)!r}"
    with suppress(OSError), open(found, "rb") as file:
        line = file.readline(256)
        if line.startswith(b"#!") and line.endswith(b"\r\n"):
            return "it has Windows line endings; convert them with dos2unix"
        if line.startswith(b"#!"):
            return f"its interpreter {line[2:].strip().decode(errors='replace')!r} is missing"
    return "the loader that it was linked for is missing"
