"""Real projections on heads that each have their own folders, with the test as the scheduler."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from rota import Cluster
from rota.bus import streams
from rota.bus.archive import Archive
from rota.bus.heads import all_heads
from rota.model.specs import Task
from rota_projections.service import serve
from tests.projections.rig import Rig, finished, queued, ran, running
from tests.support.waiting import until


class Heads(Rig):
    def __init__(self, broker, folder):
        super().__init__(broker, folder)
        self.folder = folder
        self.service = self.run(self.bus(broker.service_access))
        self._clients = {}
        self._jobs = 0

    def client(self, user="root"):
        if user not in self._clients:
            self._clients[user] = Cluster.connect(access=self.broker.user_access(user))
        return self._clients[user]

    def archive(self, head):
        return Archive(self.folder / head / "archive")

    def access(self, head):
        return replace(self.broker.service_access, archive=str(self.archive(head).folder))

    def start_head(self, head):
        async def start():
            database = self.folder / head / "rota.db"
            self._services[head] = asyncio.create_task(serve(self.access(head), database))

        self.run(start())
        until(lambda: self.listed(head))

    def stop_head(self, head):
        async def stop():
            self._services[head].cancel()
            with suppress(asyncio.CancelledError):
                await self._services.pop(head)

        self.run(stop())

    def listed(self, head):
        known = self.run(all_heads(self.service))
        return next((each for each in known if each.folder == self.access(head).archive), None)

    def run_jobs(self, count):
        """Each takes two records."""
        for job in range(self._jobs + 1, self._jobs + count + 1):
            self.log(*queued(job, Task(f"work {job}")), actor="alice")
            self.log(*running(job), *ran(job, job), *finished(job))
        self._jobs += count

    def first_in_broker(self):
        return self.run(streams.describe(self.service, streams.LOG)).state.first_seq

    def close(self):
        for client in self._clients.values():
            client.close()
        super().close()
