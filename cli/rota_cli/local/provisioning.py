"""Plans a local cluster, and writes the credentials and configuration that its services read."""

import os
import pwd
import re

import msgspec
import tomli_w
from msgspec import Struct

from rota.bus.credentials import Authority
from rota.settings import Access, Party, write_private
from rota_cli.local.broker_config import BrokerConfig, free_port
from rota_cli.local.layout import Layout, NodeFolder, Plan
from rota_nodeagent.config import NodeConfig


class Provisions(Struct, frozen=True):
    """What the supervisor itself connects with."""

    admin: Access
    service: Access
    system: Access


def make_plan(earlier: Plan | None, nodes: int | None, cores: int | None) -> Plan:
    """Unless told otherwise, there is one node, and the nodes divide the machine's cores."""
    nodes = nodes or 1
    return Plan(
        admin=earlier.admin if earlier else user_name(login_name()),
        port=free_port(earlier.port if earlier else None),
        nodes=nodes,
        cores=cores or max(1, len(os.sched_getaffinity(0)) // nodes),
    )


def user_name(login: str) -> str:
    return re.sub(r"^-|[^A-Za-z0-9_-]", "_", login)[:63]


def provision(layout: Layout, plan: Plan) -> Provisions:
    authority = Authority(layout.keys)
    broker = BrokerConfig(layout.broker, plan.port)
    broker.write(authority)
    servers = [broker.url]
    service = authority.access(Party.SERVICE, "local", servers)
    service.save(layout.service_access)
    for name, config in zip(plan.node_names, node_configs(plan), strict=True):
        node = layout.node(name)
        authority.access(Party.NODE, name, servers).save(node.access)
        save_config(node, config)
    layout.save_plan(plan)
    admin = authority.access(Party.USER, plan.admin, servers)
    return Provisions(admin, service, authority.system_access(servers))


def save_config(node: NodeFolder, config: NodeConfig) -> None:
    write_private(node.config, tomli_w.dumps(msgspec.to_builtins(config)).encode())


def node_configs(plan: Plan) -> list[NodeConfig]:
    """Nodes that share the machine pin nothing and split its memory. The first has its GPUs."""
    if plan.nodes == 1:
        return [NodeConfig(cores=plan.cores, owner=plan.admin)]
    from rota_nodeagent.hardware import describe, find_cpus

    whole = NodeConfig(gpus=())
    memory = f"{describe(whole, find_cpus(whole)).memory // plan.nodes}B"
    return [
        NodeConfig(
            cores=plan.cores,
            memory=memory,
            pin=False,
            gpus=() if number else None,
            owner=plan.admin,
        )
        for number in range(plan.nodes)
    ]


def login_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in a container that runs under a bare number
        return f"user{os.getuid()}"
