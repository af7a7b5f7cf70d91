"""A machine with a spool and shepherds, and the agent that runs the real `Node` on it."""

import errno
from itertools import count
from math import inf

import msgspec

from rota.model.calls import Call
from rota.model.orders import Orders
from rota_nodeagent.logic.node import Node
from rota_nodeagent.protocol import LINGER_S, Started
from tests.simulation.shepherds import Shepherd
from tests.simulation.timeline import Clock

_ORDERS = msgspec.json.Decoder(Orders)


class Machine:
    def __init__(self, world, name, hardware):
        self.world, self.name, self.hardware = world, name, hardware
        self.names = (f"{name}-{number}" for number in count())
        self.agent, self.shepherds = None, {}
        self.is_on = False
        self.wall_shift_s = self.spool_full_until = 0

    @property
    def wall_time(self):
        return self.world.wall_time + self.wall_shift_s

    @property
    def is_busy(self):
        running = [each.running for each in self.shepherds.values() if each.running]
        return any(process.ends > self.clock() + 20 for process in running)

    def power_on(self):
        if not self.is_on:
            self.is_on, self.incarnation, self.applied = True, next(self.names), 0
            self.clock = Clock(self.world.timeline, self.world.rng)
        self.start_agent()

    def power_off(self):
        for shepherd in self.shepherds.values():
            shepherd.end_processes()
        self.is_on, self.agent, self.shepherds = False, None, {}

    def start_agent(self):
        if self.is_on and not self.agent:
            self.agent = Agent(self)
            self.agent.recover()

    def kill_agent(self):
        """The janitor may have deleted what the log has, or may not have got round to it."""
        if (agent := self.agent) and self.world.rng.random() < 0.8:
            for shepherd in self.shepherds.values():
                heard = shepherd.journal[: shepherd.read]
                kept = [entry for entry in heard if agent.node.holds(_serial_of(entry))]
                shepherd.journal[: shepherd.read] = kept
        self.agent = None

    def kill_shepherd(self, shepherd):
        """Its task lives on until the keeper has swept up."""
        shepherd.is_dead = True
        self.ring(shepherd)
        self.world.timeline.after(self.world.rng.uniform(0, 0.5), self._sweep, shepherd)

    def _sweep(self, shepherd):
        shepherd.end_processes()
        self.ring(shepherd)

    def ring(self, shepherd, *notices):
        if agent := self.agent:
            delay_s = LINGER_S if shepherd.queue and not notices else 0.0001
            self.world.timeline.after(delay_s, agent.listen, shepherd, notices)

    def receive(self, data):
        if agent := self.agent:
            agent.node.obey(_ORDERS.decode(data), self.clock())
            agent.settle()

    def roll_call(self):
        if agent := self.agent:
            agent.node.introduce(self.clock())
            agent.settle()

    def relay(self, call):
        if self.agent:
            self.world.tell_schedulers(Call, self.name, call, lambda answer: None)


class Agent:
    """It is its node's `Effects`, and has none once it is dead."""

    def __init__(self, machine):
        self._machine, self._world = machine, machine.world
        self.node = Node(machine.incarnation, machine.applied, machine.hardware, self)
        self.dies_on_next_order = False
        self._crew = set()
        self._alarm = inf

    @property
    def _is_alive(self):
        return self._machine.agent is self

    def recover(self):
        for name, shepherd in self._machine.shepherds.items():
            serials = [_serial_of(entry) for entry in shepherd.journal]
            serials += [] if shepherd.is_dead else [each.serial for each in shepherd.queue]
            self.node.adopt(name, shepherd.cores, serials, self._machine.clock())
            self._crew.add(name)
            shepherd.read = 0
            self._hear(shepherd, ())
        self.settle()

    def listen(self, shepherd, notices):
        if self._is_alive and shepherd.name in self._crew:
            self._hear(shepherd, notices)
            self.settle()

    def _hear(self, shepherd, notices):
        news, shepherd.read = shepherd.journal[shepherd.read :], len(shepherd.journal)
        self.node.hear(shepherd.name, [*news, *notices], self._machine.clock())
        if shepherd.is_swept:
            self._crew.remove(shepherd.name)
            self.node.lose(shepherd.name, self._machine.clock())
        elif shepherd.is_dead:
            self.node.miss(shepherd.name)

    def settle(self, alarm=None):
        if self._is_alive and alarm in (None, self._alarm):
            due = self.node.settle(self._machine.clock())
            if alarm or due < self._alarm:
                self._alarm = due
                self._machine.clock.at(due, self.settle, due)

    def remember(self, applied):
        self._need_spool()
        self._machine.applied = applied
        if self.dies_on_next_order:
            self._machine.agent = None
            self._world.timeline.after(0.5, self._machine.start_agent)

    def hire(self, account=None):
        self._need_spool()
        name = next(self._machine.names)
        if self._is_alive:
            self._machine.shepherds[name] = Shepherd(self._world, self._machine, name)
            self._crew.add(name)
        return name

    def tell(self, shepherd, direction):
        if self._is_alive:
            self._machine.shepherds[shepherd].obey(direction)

    def dismiss(self, shepherd):
        self._machine.kill_shepherd(self._machine.shepherds[shepherd])

    def ship(self, outputs):
        raise AssertionError("these tasks print nothing")

    def send(self, message):
        self._world.tell_schedulers(type(message), self._machine.name, message)

    def _need_spool(self):
        if self._world.timeline.now < self._machine.spool_full_until:
            raise OSError(errno.ENOSPC, "No space left on device")


def _serial_of(entry):
    return entry.serial if isinstance(entry, Started) else entry.result.serial
