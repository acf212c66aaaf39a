"""What the two local servers share: a child process on a loopback port."""

import random
import shutil
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from devtools.credentials import Credentials

HOST = "127.0.0.1"
START_SECONDS = 120
STOP_SECONDS = 30


class ServerError(Exception):
    """A server could not be installed or started."""


class MissingProgram(ServerError):
    """A program that a server needs is not on this machine."""


def find_program(name: str, package: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise MissingProgram(f"`{name}` is not on PATH. Install it (on Debian: {package}).")
    return path


def run_program(command: list[str], folder: Path | None = None) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise ServerError(f"{command[0]} failed:\n{(done.stdout + done.stderr)[-2000:]}")


def port_is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


# Below the range of outgoing connections, which could take a port while its server restarts.
_unused_ports = iter(random.SystemRandom().sample(range(20_000, 32_000), 12_000))


def free_port() -> int:
    return next(port for port in _unused_ports if port_is_free(port))


class Server(ABC):
    """A server that keeps its port and its data from one start to the next."""

    name: str

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        credentials: "Credentials | None" = None,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        self.folder, self.credentials = folder.resolve(), credentials
        self.port = port or free_port()
        self.settings = dict(settings or {})
        self.settings_file = self.folder / "server.conf"
        self.log = self.folder / "server.log"
        self._process: subprocess.Popen[bytes] | None = None
        self._guard: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def prepare(self) -> list[str]:
        """Write the server's files, and return the command that runs it."""

    @abstractmethod
    def answers(self) -> bool:
        """Whether the server serves requests, which comes later than opening its port."""

    @property
    def pid(self) -> int:
        if self._process is None:
            raise ServerError(f"{self.name} is not running.")
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self, detach: bool = False) -> None:
        """Return once the server answers. Unless detached, it ends when this process does."""
        if self.running:
            return
        self.kill()
        if not port_is_free(self.port):
            raise ServerError(
                f"{self.name} needs {HOST}:{self.port}, which another program holds. "
                "Stop that program, or choose another port."
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        command = self.prepare()
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        if not detach:
            # The guard's input closes however this process ends, even by `kill -9`.
            guard = ["sh", "-c", f"read _; kill -9 {self.pid}"]
            self._guard = subprocess.Popen(guard, stdin=subprocess.PIPE, start_new_session=True)
        try:
            self._wait_for_answer()
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        """Shut down cleanly."""
        if self._process is None:
            return
        self.resume()
        self._process.terminate()
        try:
            self._process.wait(STOP_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        """End as in a crash."""
        for process in (self._guard, self._process):
            if process is not None:
                process.kill()
                process.communicate()
        self._guard = self._process = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def pause(self) -> None:
        """Freeze the server: connections stay open and get no answer."""
        self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def _signal(self, number: int) -> None:
        if self._process is not None:
            self._process.send_signal(number)

    def _wait_for_answer(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.running and time.monotonic() < deadline:
            if not port_is_free(self.port) and self.answers():
                return
            time.sleep(0.05)
        last_lines = self.log.read_text(errors="replace")[-2000:]
        raise ServerError(f"{self.name} did not start. The end of {self.log}:\n{last_lines}")
