"""A real sshd on loopback, with keys made for it. Each host is a port of its own."""

import os
import shutil
import socket
import subprocess

from harness import wait_until

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Rack:
    """Hosts by name, and an ssh configuration that knows them. `WHERE` tells a job its host."""

    def __init__(self, project, folder):
        assert SSHD, "sshd is not installed"
        self.project, self.folder, self.servers, self.ports = project, folder, {}, {}
        self.config, self.known, self.key = (folder / name for name in ("config", "known", "key"))
        for key in (self.key, folder / "host_key"):
            subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key], check=True)
        self.known.touch()
        self.config.write_text(
            f"HostName 127.0.0.1\nIdentityFile {self.key}\nIdentitiesOnly yes\n"
            f"UserKnownHostsFile {self.known}\n"
        )
        os.makedirs("/run/sshd", exist_ok=True)
        self.settings()

    def settings(self, **more):
        site = {"ssh": {"options": ["-F", str(self.config)], **more}}
        self.project.env["BENCHBASE_SITE"] = str(self.project.write("site.yaml", str(site)))

    def add(self, name, is_up=True, is_known=True, shares=True):
        port = self.ports[name] = free_port()
        with self.config.open("a") as config, self.known.open("a") as known:
            config.write(f"Host {name}\n  Port {port}\n")
            if is_known:
                known.write(f"[127.0.0.1]:{port} {(self.folder / 'host_key.pub').read_text()}")
        if is_up:
            self.start(name, shares)

    def start(self, name, shares=True):
        """One that does not share sees an empty folder in place of the project, and its own home."""
        (home := self.folder / name).mkdir(exist_ok=True)
        (self.folder / "home").mkdir(exist_ok=True)
        (home / ".bash_profile").write_text("echo Welcome; printf 'no newline'\n")
        options = {
            "ListenAddress": f"127.0.0.1:{self.ports[name]}",
            "HostKey": self.folder / "host_key",
            "AuthorizedKeysFile": self.folder / "key.pub",
            "StrictModes": "no",
            "PidFile": "none",
            "SetEnv": f"WHERE={name} TEST_PROJECT={self.project.root} CUDA_VISIBLE_DEVICES= "
            f"HOME={home if shares else self.folder / 'home'} PATH={os.environ['PATH']}",
        }
        words = [SSHD, "-Def", "/dev/null", *(f"-o{key}={value}" for key, value in options.items())]
        if not shares:
            script = 'mount -t tmpfs none "$1" && mount --bind "$2" "$3" && shift 3 && exec "$@"'
            folders = [self.project.root, home, self.folder / "home"]
            words = ["unshare", "--mount", "sh", "-c", script, "sh", *folders, *words]
        with (self.folder / f"{name}.log").open("a") as log:
            self.servers[name] = subprocess.Popen(words, stderr=log)
        wait_until(lambda: is_listening(self.ports[name]), "sshd did not start", 10)

    def close(self):
        for server in self.servers.values():
            server.terminate()
            server.wait()
