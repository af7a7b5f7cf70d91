"""`python -m bench [GROUP...]` runs the named groups of rows, or all of them."""

import os
import platform
import sys

from bench import dimensions, growth, latency, memory, placement, rates, scale, workflow

GROUPS = {
    "rates": rates.task_rates,
    "makespans": rates.makespans,
    "jobs": rates.job_rates,
    "latency": latency.round_trips,
    "workflow": workflow.critical_path,
    "startup": latency.command_start,
    "million": scale.million_tasks,
    "idle": scale.idle_nodes,
    "sweep": growth.huge_sweep,
    "sizes": growth.large_inputs,
    "parents": growth.many_parents,
    "growth": dimensions.worst_requests,
    "memory": memory.footprints,
    "rounds": memory.many_rounds,
    "placement": placement.cost_of_one_end,
    "schedules": placement.schedules,
}

# With LANG, `echo` spends a third of its time loading a locale. `xargs` runs without it too.
os.environ.pop("LANG", None)
chosen = sys.argv[1:] or list(GROUPS)
if unknown := [name for name in chosen if name not in GROUPS]:
    sys.exit(f"no group {unknown[0]!r}; there are: {' '.join(GROUPS)}")
cores = len(os.sched_getaffinity(0))
print(f"{cores} cores, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}\n")
print("| Row | Rota | Beside | Ratio | Goal | |\n|---|---|---|---|---|---|")
for name in chosen:
    for row in GROUPS[name]():
        print(row, flush=True)
