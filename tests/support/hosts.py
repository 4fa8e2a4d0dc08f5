"""Test hosts that share no network, processes, /tmp or home, on a switch with no route out."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil

from commands import ROOT, Done, needed, until, write

HOME = "/home/node"
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
_PRIVATE_FOLDERS = ("/home", "/run", "/var/tmp", "/tmp")
_SOURCES = ("platform", "policies", "serving", "tracking")


class Host:
    """A test host. `home` is its home folder as seen from outside."""

    def __init__(self, name, ip, folder, shared, has_capbench):
        self.name = name
        self.ip = ip
        self._folder = folder / name
        self.home = self._folder / HOME.lstrip("/")
        self.home.mkdir(parents=True)
        steps = [f"hostname {name}", "mount -t tmpfs none /dev/shm"]
        steps += [f"mount --bind {folder / file} /etc/{file}" for file in ("hosts", "passwd")]
        # What is shared may lie in a folder that the host gets its own copy of.
        for path in sorted({Path(sys.prefix), Path(sys.base_prefix), ROOT, *shared}):
            if any(path.is_relative_to(private) for private in _PRIVATE_FOLDERS):
                inside = shlex.quote(f"{self._folder}{path}")
                steps.append(f"mkdir -p {inside}; mount --bind {shlex.quote(str(path))} {inside}")
        steps.append(f"cd {shlex.quote(str(self._folder))}")
        for private in _PRIVATE_FOLDERS:
            steps.append(f"mkdir -p .{private} tmp; chmod 1777 tmp")
            steps.append(f"mount -c --rbind .{private} {private}")
        if not has_capbench:
            for source in _SOURCES:
                steps.append(f"mount -t tmpfs none {shlex.quote(str(ROOT / source))}")
        steps += ["ip link set lo up", "echo up", "while :; do sleep 1000; done"]
        self._namespace = _Namespace(["--mount-proc", "--uts"], "\n".join(steps))
        self.pid = self._namespace.first_pid

    def start(self, script, log=None):
        """Run a script there, as after a login."""
        enter = ["nsenter", f"--target={self.pid}", "--net", "--pid", "--mount", "--uts"]
        environment = {"HOME": HOME, "PATH": PATH, "USER": "root", "LANG": "C.UTF-8"}
        output = (self._folder / log).open("w") if log else subprocess.PIPE
        return subprocess.Popen(
            [*enter, "bash", "-c", f"cd; {script}"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            text=True,
            env=environment,
        )

    def run(self, script, status=0):
        return finish(self.start(script), status)

    def has(self, path):
        return Path(f"{self._folder}{path}").exists()

    def close(self):
        self._namespace.close()


def finish(process, status=0):
    """Wait for a process, and check its exit status unless that is given as None."""
    out, err = process.communicate(timeout=1200)
    done = Done(process.returncode, out, err)
    assert status in (None, done.status), done
    return done


class _Namespace:
    """New namespaces, whose first process runs a script that prints `up` once it is ready.

    Everything in them ends with that process, which ends with `unshare`.
    """

    def __init__(self, flags, script):
        unshare = ["unshare", "--net", "--pid", "--mount", "--fork", "--kill-child", *flags]
        command = ["setpriv", "--pdeathsig", "KILL", *unshare, "bash", "-ec", script]
        self._unshare = subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env={"PATH": PATH}
        )
        assert self._unshare.stdout.readline() == "up\n"
        self.first_pid = psutil.Process(self._unshare.pid).children()[0].pid

    def close(self):
        self._unshare.kill()
        self._unshare.wait()


class Network:
    """Hosts by name. The first is the submitter, and `with_capbench` names those that have it."""

    def __init__(self, folder, names, with_capbench, shared=()):
        self.folder = folder
        self.hosts = {}
        ips = {name: f"192.0.2.{place}" for place, name in enumerate(names, 9)}
        lines = ["127.0.0.1 localhost", *(f"{ip} {name}" for name, ip in ips.items())]
        write(folder / "hosts", "\n".join(lines) + "\n")
        users = Path("/etc/passwd").read_text().splitlines()[1:]
        write(folder / "passwd", "\n".join([f"root:x:0:0::{HOME}:/bin/bash", *users]) + "\n")
        script = "ip link add switch type bridge; ip link set switch up; echo up; exec sleep inf"
        self._switch = _Namespace([], script)
        for name, ip in ips.items():
            host = Host(name, ip, folder, shared, has_capbench=name in with_capbench)
            self.hosts[name] = host
            self._ip(f"link add to-{name} type veth peer name eth0 netns {host.pid}")
            self._ip(f"link set to-{name} master switch up")
            host.run(f"ip addr add {ip}/24 dev eth0 && ip link set eth0 up")
            assert "default" not in host.run("ip route").out

    def _ip(self, words):
        command = ["nsenter", f"--target={self._switch.first_pid}", "--net", "ip", *words.split()]
        subprocess.run(command, check=True, env={"PATH": PATH})

    def cut_off(self, name):
        """Drop its packets. Its processes live on, and its cable still seems plugged in."""
        self._ip(f"link set to-{name} nomaster")

    def reconnect(self, name):
        self._ip(f"link set to-{name} master switch")

    def start_ssh(self):
        """Let the first host log in to the others, with the key ~/.ssh/id_ed25519."""
        needed("rsync")
        needed("sshd", PATH)
        first, *others = self.hosts.values()
        first.run("ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519")
        for host in others:
            (host.home / ".ssh").mkdir()
            shutil.copy(first.home / ".ssh/id_ed25519.pub", host.home / ".ssh/authorized_keys")
            options = "-o PermitRootLogin=yes -o StrictModes=no -o UsePAM=no -o PidFile=none"
            host.run(
                "mkdir -p /run/sshd; ssh-keygen -q -t ed25519 -N '' -f /run/key; "
                f"$(command -v sshd) -f /dev/null -h /run/key {options} >/dev/null 2>&1"
            )
            until(lambda host=host: ":22 " in host.run("ss -ltn").out)

    def close(self):
        for host in self.hosts.values():
            host.close()
        self._switch.close()


def why_not():
    """Return why test hosts cannot be made here, or None if they can."""
    if sys.platform != "linux" or os.geteuid():
        return "test hosts need root on Linux, for their namespaces"
    if subprocess.run(["unshare", "--net", "--pid", "--mount", "--fork", "true"]).returncode:
        return "this container may not make namespaces"
    return None
