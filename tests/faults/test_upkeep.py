"""Verify, rebuild and archive, while some of the cluster is slow or down."""

import socket

import pytest

from rota.model.errors import Busy, Unreachable
from tests.support.waiting import until


def requests(client):
    found = client.list_events(type="archive_requested")
    return [(event.actor, event.data["through"]) for event in found]


def test_a_silent_replica_is_waited_for_and_one_that_is_down_is_named(new_site):
    site = new_site().up(projections=2)
    ailing, hasty = site.projections[1], site.connect("admin", timeout=2)
    until(lambda: len(site.client.verify_log()) == 2)

    def unwell():
        services = site.client.get_status(health=True).services
        return [each.detail for each in services if not each.healthy]

    def refusal():
        with pytest.raises((Busy, Unreachable)) as caught:  # the latter, if it swallows each copy
            hasty.rebuild_projections()
        return caught.type is Busy and caught.value

    position = site.client.archive_log()[0].position
    assert until(lambda: requests(site.client)) == [("admin", position)], "once, not by each"
    until(lambda: not unwell())
    ailing.stop()
    assert str(ailing.layout.archive) in str(until(refusal))
    until(lambda: any(detail.startswith("not answering") for detail in unwell()))
    ailing.kill()
    well, down = site.client.verify_log()
    assert (well.absent, down.absent) == (False, True)
    assert str(ailing.layout.archive) in down.replica
    until(lambda: unwell() == [f"down ({socket.gethostname()}:{ailing.layout.archive})"])


def test_archiving_needs_no_scheduler_and_goes_on_record_when_one_is_back(new_site):
    site = new_site().up()
    site.schedulers[0].kill()

    [progress] = site.client.archive_log()
    site.schedulers[0].start()

    assert progress.unrecorded
    assert until(lambda: requests(site.client)) == [("admin", progress.position)]
