"""Hosts that share no writable folder, on a network of their own that leads nowhere else.

Each is a set of Linux namespaces. It sees this machine's programs as it would an image: read-only.
"""

import contextlib
import subprocess
import sys
from pathlib import Path

from tests.commands import PROJECT

_NAMESPACES = ["--net", "--mount", "--uts"]
_BOOT = """
    set -e
    hostname "$1"
    ip link set lo up
    mount -o remount,bind,ro /
    mount -t tmpfs tmpfs /dev/shm
    mount -t tmpfs tmpfs /tmp
    mkdir -p "$PWD"  # In case the project lies in /tmp.
    mount --no-canonicalize --bind -o ro . "$PWD"
    echo "$2" > /tmp/hosts
    mount --bind /tmp/hosts /etc/hosts
    echo up
    exec cat  # When this ends, as it does with the test's process, all on the host end.
"""


class Host:
    """Its commands run in its own /tmp, which the test reaches as `disk`."""

    def __init__(self, name, addresses, environment, logs):
        self.name = name
        self.address = addresses.get(name)
        self._logs = logs
        path = f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin"
        self._environment = {"PATH": path, "HOME": "/tmp", "LANG": "C.UTF-8"} | environment
        self._started = []
        names = "".join(f"{address} {host}\n" for host, address in addresses.items())
        unshare = ["unshare", *_NAMESPACES, "--pid", "--fork", "--kill-child", "--mount-proc"]
        self._init = subprocess.Popen(
            [*unshare, "sh", "-c", _BOOT, "boot", name, f"127.0.0.1 localhost\n{names}"],
            cwd=PROJECT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._init.stdout.readline() == b"up\n", "namespaces need root"
        self.pid = self._init.pid
        self.disk = Path(f"/proc/{self.pid}/root/tmp")

    def run(self, *command, seconds=120):
        done = subprocess.run(
            self._entered(command),
            env=self._environment,
            capture_output=True,
            text=True,
            timeout=seconds,
        )
        assert done.returncode == 0, f"{self.name}: {command}\n{done.stderr}"
        return done.stdout

    def start(self, label, *command):
        with open(self._logs / f"{self.name}-{label}.log", "wb") as log:
            entered = self._entered(command)
            self._started.append(
                subprocess.Popen(entered, env=self._environment, stdout=log, stderr=log)
            )

    def shut_down(self):
        self._init.communicate()
        for process in self._started:
            process.wait()

    def _entered(self, command):
        processes = f"--pid=/proc/{self.pid}/ns/pid_for_children"
        enter = ["nsenter", f"--target={self.pid}", *_NAMESPACES, processes]
        return [*enter, "env", "--chdir=/tmp", *map(str, command)]


class Network(contextlib.ExitStack):
    """The named hosts, each with a cable to one switch."""

    def __init__(self, names, environment, logs):
        super().__init__()
        self._addresses = {name: f"10.77.0.{number}" for number, name in enumerate(names, 1)}
        self._settings = (self._addresses, environment, logs)
        self.hosts = {}

    def connect(self):
        self._switch = self._boot("switch")
        self._switch.run("ip", "link", "add", "name", "switch", "up", "type", "bridge")
        for name, address in self._addresses.items():
            host = self.hosts[name] = self._boot(name)
            ends = [name, "netns", self._switch.pid, "type", "veth", "peer", "eth0", "netns"]
            subprocess.run(["ip", "link", "add", *map(str, ends), str(host.pid)], check=True)
            self._switch.run("ip", "link", "set", name, "master", "switch", "up")
            host.run("ip", "address", "add", f"{address}/24", "dev", "eth0")
            host.run("ip", "link", "set", "eth0", "up")

    def cut_off(self, name):
        """Its packets vanish, and nobody is told."""
        self._switch.run("ip", "link", "set", name, "nomaster")

    @contextlib.contextmanager
    def coming_back(self, name, last_to):
        """Meanwhile it reaches every host but one."""
        routes = [(name, self._addresses[last_to]), (last_to, self._addresses[name])]
        for host, address in routes:
            self.hosts[host].run("ip", "route", "add", "blackhole", address)
        self._switch.run("ip", "link", "set", name, "master", "switch")
        yield
        for host, address in routes:
            self.hosts[host].run("ip", "route", "delete", "blackhole", address)

    def _boot(self, name):
        host = Host(name, *self._settings)
        self.callback(host.shut_down)
        return host
