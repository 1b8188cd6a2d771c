"""Real PostgreSQL, PgBouncer, Vault and Ray on loopback, each of which can be crashed and started again."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import hvac
import psycopg
import requests

# PostgreSQL refuses to run as root.
AS_OWNER = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.05)
    return found


@contextmanager
def running(kind):
    # Not under pytest's folder: it is private to its owner, and too long a path for a Unix socket.
    folder = Path(tempfile.mkdtemp(prefix="olv", dir="/tmp"))
    server = kind(folder)
    try:
        server.start()
        yield server
    finally:
        server.crash()
        shutil.rmtree(folder, ignore_errors=True)


class Postgres:
    """It logs every statement with its values, inside its data folder, so that a search of that covers the log."""

    def __init__(self, folder):
        self.data, self.port = folder / "data", free_port()
        if AS_OWNER:
            shutil.chown(folder, "nobody")
        self.tool("initdb", "-D", self.data, "-U", "olvido", "-A", "trust", "-E", "UTF8", "--no-sync")
        with (self.data / "postgresql.conf").open("a") as settings:
            settings.write(f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n")
            settings.write("log_statement = 'all'\nwal_keep_size = '1GB'\n")
            # Only processes are killed here, so the operating system's cache is as good as the disk.
            settings.write("fsync = off\n")

    def tool(self, *command, check=True, input=None):
        done = subprocess.run(list(map(str, command)), capture_output=True, input=input, **AS_OWNER)
        assert not (check and done.returncode), done.stderr.decode()
        return done.stdout

    def start(self):
        if b"PID" not in self.tool("pg_ctl", "status", "-D", self.data, check=False):
            self.tool("pg_ctl", "start", "-D", self.data, "-l", self.data / "server.log")

    def crash(self):
        self.tool("pg_ctl", "stop", "-D", self.data, "-m", "immediate", check=False)

    def url(self, database="postgres"):
        return f"postgresql://olvido@127.0.0.1:{self.port}/{database}"

    def sql(self, statement, url=None):
        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        self.sql(f"CREATE DATABASE {(name := 'd' + secrets.token_hex(6))} STRATEGY FILE_COPY")
        return self.url(name)


class PgBouncer:
    """In transaction mode, with so few connections to the server that clients are sure to share them."""

    def __init__(self, postgres, folder):
        self.folder, self.port, self.behind = folder, free_port(), postgres.port
        (folder / "users.txt").write_text('"olvido" ""\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {self.port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {folder}/users.txt\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        folder.chmod(0o755)

    def _listens(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def start(self):
        command = [shutil.which("pgbouncer"), self.folder / "pgbouncer.ini"]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **AS_OWNER)
        until(self._listens)

    def crash(self):
        self.process.kill()
        self.process.wait()

    def url(self, direct):
        return direct.replace(f":{self.behind}/", f":{self.port}/")


class Vault:
    """On files and not in its development mode, so that it keeps its secrets through a crash."""

    def __init__(self, folder):
        self.folder, self.process, self.secrets, port = folder, None, None, free_port()
        self.address = f"http://127.0.0.1:{port}"
        self.url = f"vault+{self.address}/secret/olvido"
        config = {
            "storage": {"file": {"path": str(folder / "data")}},
            "listener": {"tcp": {"address": f"127.0.0.1:{port}", "tls_disable": True}},
            "disable_mlock": True,
            "disable_clustering": True,
        }
        (folder / "config.json").write_text(json.dumps(config))
        self.client = hvac.Client(self.address)

    def _answers(self):
        with suppress(requests.ConnectionError):
            return self.client.sys.read_seal_status()

    def start(self):
        if self.process:
            return
        with (self.folder / "log").open("a") as log:
            command = ["vault", "server", "-config", self.folder / "config.json"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        until(self._answers)
        new = self.secrets is None
        self.secrets = self.secrets or self.client.sys.initialize(secret_shares=1, secret_threshold=1)
        self.client.token = self.secrets["root_token"]
        self.client.sys.submit_unseal_key(self.secrets["keys"][0])
        if new:
            self.client.sys.enable_secrets_engine("kv", path="secret", options={"version": "2"})
            until(self._serves)

    def _serves(self):
        with suppress(hvac.exceptions.VaultError):
            return self.client.secrets.kv.v2.read_configuration()

    def crash(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None


class Ray:
    def __init__(self, folder):
        self.folder, self.address = folder, f"127.0.0.1:{free_port()}"

    def start(self):
        # Without this file a head asks the cloud's metadata service where it is, even with usage reporting off.
        (self.folder / "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("OLVIDO_")}
        environment |= {"HOME": str(self.folder), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        command = [
            *(Path(sys.executable).with_name("ray"), "start", "--head", "--block", "--disable-usage-stats"),
            *("--node-ip-address=127.0.0.1", f"--port={self.address.split(':')[1]}", "--include-dashboard=false"),
            *("--num-cpus=2", "--num-gpus=0", "--object-store-memory=100000000", f"--temp-dir={self.folder}"),
        ]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)
        until(lambda: "Ray runtime started" in (self.folder / "log").read_text() or self.process.poll())
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def builders(self):
        """The ids of this cluster's processes that are running a build."""
        found = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if (
                    path.read_bytes().startswith(b"ray::rebuild")
                    and os.getsid(int(path.parent.name)) == self.process.pid
                ):
                    found.append(int(path.parent.name))
        return found

    def crash(self):
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
