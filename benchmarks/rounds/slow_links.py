"""Gives each site's connection a link of its own, inside the benchmark's network namespace."""

import subprocess
from collections import Counter

import psutil


def limit_links(megabits):
    """Only connections to the coordinator's port: a system's own hops on one host stay fast."""
    connections = psutil.net_connections("tcp")
    established = [each for each in connections if each.status == psutil.CONN_ESTABLISHED]
    ((port, _),) = Counter(each.raddr.port for each in established).most_common(1)
    sites = [each.laddr.port for each in established if each.raddr.port == port]
    commands = ["qdisc add dev lo root handle 1: htb"]
    directions = [(side, site) for site in sites for side in ("sport", "dport")]
    for number, (side, site) in enumerate(directions, start=1):
        commands += [
            f"class add dev lo parent 1: classid 1:{number} htb rate {megabits}mbit quantum 65536",
            f"filter add dev lo protocol ip u32 match ip {side} {site} 0xffff flowid 1:{number}",
        ]
    subprocess.run(["tc", "-batch", "-"], input="\n".join(commands), text=True, check=True)
