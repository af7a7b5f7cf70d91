"""Changing a job's terms, as far as its state allows."""

from collections.abc import Mapping
from copy import copy
from math import inf
from typing import Any

import msgspec

from rota.engine.accounts import check_rights
from rota.engine.decide.admission import Admission, refuse_past_filter
from rota.engine.decide.decision import Decision, is_admin, own_job
from rota.engine.state import LiveJob, State
from rota.model.checks import check_task, check_terms
from rota.model.commands import ModifyJob, ModifyJobTerms, SetJobProgress
from rota.model.errors import Conflict, Invalid, quoted, suggestion
from rota.model.events import Event, JobModified, ProgressSet
from rota.model.shapes import convert
from rota.model.specs import Job
from rota.model.states import RUNNABLE, JobState

_WHILE_RUNNING = (
    *("name", "project", "priority", "time", "hold_until"),
    *("run_until_canceled", "fail_on_task_failure", "not_on", "env", "terms"),
)
_SETTLED = (JobState.CONFIGURING, JobState.FAILED, JobState.CANCELED)
_TERMS = [key for key in Job.__struct_fields__ if key != "tasks"]
_KINDS = {field.name: field.type for field in msgspec.structs.fields(Job)}
_DEFAULTS = Job()
_TABLES = [key for key in _TERMS if isinstance(getattr(_DEFAULTS, key), Mapping)]


def on_modify_job(state: State, user: str, command: ModifyJob) -> Decision:
    job = own_job(state, user, command.job_id)
    terms = msgspec.structs.replace(command.job, tasks=(), key=command.job.key or job.terms.key)
    if list(terms.upload) == list(job.terms.upload):
        terms = msgspec.structs.replace(terms, upload_id=job.terms.upload_id)
    return Decision(modification(state, user, job, terms))


def on_modify_job_terms(state: State, user: str, command: ModifyJobTerms) -> Decision:
    job = own_job(state, user, command.job_id)
    return Decision(modification(state, user, job, _changed(job.terms, command.terms)))


def on_set_job_progress(state: State, user: str, command: SetJobProgress) -> Decision:
    job = own_job(state, user, command.job_id)
    return Decision([ProgressSet(job.id, command.percent, command.message)])


def _changed(terms: Job, changes: Mapping[str, Any]) -> Job:
    terms = msgspec.structs.replace(terms, **{key: dict(getattr(terms, key)) for key in _TABLES})
    for written, value in changes.items():
        key, _, entry = written.partition(".")
        key = key.replace("-", "_")
        if key not in _TERMS or (entry and key not in _TABLES):
            hint = suggestion(key, _TERMS) or f"; a custom term is written terms.{written}"
            raise Invalid(f"{quoted(written)} is not a term of a job{hint}")
        default = getattr(_DEFAULTS, key)
        if entry:
            _set_entry(getattr(terms, key), key, entry, value)
            continue
        if value is None or (value == "" and default is None):
            value = copy(default)
        elif isinstance(value, str) and isinstance(default, tuple):
            value = _typed(key, [each.strip() for each in value.split(",") if each.strip()])
        else:
            value = _typed(key, value)
        terms = msgspec.structs.replace(terms, **{key: value})
    return terms


def _set_entry(table: dict[str, Any], key: str, entry: str, value: Any) -> None:
    if value is None:
        table.pop(entry, None)
    else:
        table |= _typed(key, {entry: value})


def _typed(key: str, value: Any) -> Any:
    """Text is converted. A value that does not fit is explained as it is in a job file."""
    try:
        return msgspec.convert(value, _KINDS[key], strict=False)
    except msgspec.ValidationError:
        if key == "after_jobs":
            raise Invalid("expected job ids, like 12,13", (key,)) from None
        return getattr(convert({key: value}, Job), key)


def changed_terms(old: Job, new: Job) -> list[str]:
    def plain(terms: Job, key: str) -> object:
        value = getattr(terms, key)
        return list(value) if isinstance(value, tuple) else value

    return [key for key in _TERMS if plain(old, key) != plain(new, key)]


def check_against_tasks(job: LiveJob, terms: Job) -> None:
    check_terms(terms)
    if _binding_tasks(terms) != _binding_tasks(job.terms):
        for task in job.tasks.values():
            try:
                check_task(terms, task.spec)
            except Invalid as error:
                raise Invalid(f"task {job.id}.{task.id}: {error}") from None


def _binding_tasks(terms: Job) -> object:
    return terms.sizes, terms.single_node, terms.has_scratch


def modification(state: State, user: str, job: LiveJob, terms: Job) -> list[Event]:
    changed = changed_terms(job.terms, terms)
    if not changed:
        return []
    if "key" in changed:
        raise Invalid("a job's key cannot be changed", ("key",))
    if job.admin or job.state not in (*_SETTLED, *RUNNABLE):
        what = "a cluster command" if job.admin else job.state
        raise Conflict(f"job {job.id} is {what}, and cannot be modified")
    fixed = [key for key in changed if key not in _WHILE_RUNNING]
    if fixed and (job.shares or job.state is JobState.RUNNING):
        may = ", ".join(_WHILE_RUNNING)
        raise Conflict(f"job {job.id} is running, so {fixed[0]} is fixed; these are not: {may}")
    check_against_tasks(job, terms)
    if "run_as" in changed:
        check_rights(state, job.owner, Job(run_as=terms.run_as), ())
    if {"upload", "upload_id"}.intersection(changed):
        raise Invalid("a job's uploads cannot be changed; submit it again", ("upload",))
    admission = Admission(state)
    admission.check_parents(terms, job.id)
    if "priority" in changed:
        admission.check_priority(user, terms)
    if job.state not in _SETTLED:
        if set(changed) - {"name", "hold_until"}:
            refuse_past_filter(state, user)
        if fixed or "not_on" in changed:
            admission.check_fit(terms, (task.spec for task in job.tasks.values() if task.waiting))
    if (terms.time_s or inf) > (job.terms.time_s or inf) and not is_admin(state, user):
        for other, reservation in state.reservations.items():
            if other != job.id and not reservation.cores.keys().isdisjoint(job.shares):
                raise Conflict(f"job {other} counts on job {job.id} ending within its time limit")
    return [JobModified(job.id, terms)]
