"""Machines made of network and mount namespaces. Nothing changes on the real machine's network.

Each lasts only as long as the process that holds it, so even a killed test leaves none behind.
"""

import itertools
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.process_federation import wait_until

_UNSHARE = ["unshare", "--net", "--mount"]
_PATH = os.pathsep.join([str(Path(sys.executable).parent), os.defpath, "/usr/sbin", "/sbin"])


def why_unavailable():
    if os.geteuid() != 0:
        return "network namespaces need root"
    if not all(shutil.which(tool, path=_PATH) for tool in ("ip", "unshare", "nsenter", "mount")):
        return "network namespaces need iproute2, util-linux and mount"
    links = "ip link add switch type bridge && ip link add near type veth peer name far"
    probe = subprocess.run([*_UNSHARE, "sh", "-c", links], capture_output=True, env={"PATH": _PATH})
    return f"no network namespaces here: {probe.stderr.decode().strip()}" if probe.stderr else None


class Daemon:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, text, times=1):
        try:
            wait_until(lambda: self.log.count(text) >= times or self.process.poll() is not None, 60)
        finally:
            assert self.log.count(text) >= times, f"no {text!r} in {self._log}:\n{self.log}"

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(15)
        finally:
            self.process.kill()


class Machine:
    def __init__(self, home, hosts, cleanup):
        self.home, self._cleanup, self._numbers = home, cleanup, itertools.count()
        self.profile = ""  # shell lines that precede every command
        home.mkdir()
        holder = subprocess.Popen(
            [*_UNSHARE, "sh", "-c", "echo; exec cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.pid = cleanup.enter_context(holder).pid
        assert holder.stdout.readline(), "the namespace was not made"
        lines = [f"{address} {name}\n" for name, address in hosts.items()]
        (home / ".hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))
        self.run("mount --bind .hosts /etc/hosts; ip link set lo up")

    def attempt(self, script):
        return subprocess.run(**self._shell(script), capture_output=True, text=True, timeout=120)

    def run(self, script):
        done = self.attempt(script)
        assert done.returncode == 0, f"{self.home.name}: {script}\n{done.stdout}{done.stderr}"
        return done.stdout

    def start(self, command):
        log = self.home / f"daemon-{next(self._numbers)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(**self._shell(f"exec {command}"), stdout=file, stderr=file)
        daemon = Daemon(process, log)
        self._cleanup.callback(daemon.stop)
        return daemon

    def _shell(self, script):
        enter = ["nsenter", f"--target={self.pid}", "--net", "--mount"]
        return {
            "args": [*enter, "sh", "-ec", f"cd\n{self.profile}\n{script}"],
            "env": {"PATH": _PATH, "HOME": str(self.home), "LANG": "C.UTF-8"},
            "stdin": subprocess.DEVNULL,
        }


class Network(ExitStack):
    """Machines on switches. A switch is a bridge in a namespace of its own."""

    def __init__(self, folder):
        super().__init__()
        self._folder, self._cables = folder, itertools.count()

    def machine(self, name, hosts=None):
        return Machine(self._folder / name, hosts or {}, self)

    def switch(self, name):
        switch = self.machine(name)
        switch.run("ip link add switch type bridge; ip link set switch up")
        return switch

    def plug(self, machine, switch, address):
        cable = f"cable{next(self._cables)}"
        switch.run(
            f"ip link add {cable} type veth peer name {cable} netns {machine.pid}\n"
            f"ip link set {cable} master switch up"
        )
        machine.run(f"ip address add {address}/24 dev {cable}; ip link set {cable} up")
        return machine
