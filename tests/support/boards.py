"""Stand-ins for boards: this machine behind a mock adb, or behind an sshd of the test's own."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

SERIAL = "board-1"
ADB = f"adb://{SERIAL}"

# After adb's manual. An "old" board has adbd from before Android 7: a terminal, and no status.
_ADB = """
import os, shutil, subprocess, sys
from pathlib import Path

root = Path(__file__).parents[1]
_, serial, verb, *words = sys.argv[1:]
with open(root / "calls", "a") as calls:
    print(verb, file=calls)
if serial != "board-1" or (root / "unplugged").exists():
    sys.exit(f"adb: device '{serial}' not found")
if (root / "unauthorized").exists():
    sys.exit("adb: device unauthorized.\\nThis adb server's $ADB_VENDOR_KEYS is not set")
if verb == "shell":
    path = f"{root}/tools" + ("" if (root / "tools/sh").exists() else ":/usr/bin:/bin")
    environment = {**os.environ, "PATH": path, "TMPDIR": str(root / "tmp dir"), "HOME": str(root / "home")}
    shell = shutil.which("login-shell", path=path) or shutil.which("sh", path=path)
    done = subprocess.run(
        [shell, "-c", " ".join(words)], env=environment, stdout=subprocess.PIPE, start_new_session=True
    )
    is_old = (root / "old").exists()
    sys.stdout.buffer.write(done.stdout.replace(b"\\n", b"\\r\\n") if is_old else done.stdout)
    sys.exit(0 if is_old else done.returncode)
source, destination = words
content = Path(source).read_bytes()
emulator = {183: "qemu-aarch64", 40: "qemu-arm"}.get(content[18]) if content[:4] == b"\\x7fELF" else None
if verb == "push" and emulator:
    (root / "emulator").write_text(emulator)
    Path(destination + ".elf").write_bytes(content)
    os.chmod(destination + ".elf", 0o700)
    content = f'exec {emulator} ./run.elf "$@"'.encode()
if verb == "push" and destination.endswith("/run") and (root / "runner").exists():
    content = (root / "runner").read_bytes()
Path(destination).write_bytes(content)
print(f"{source}: 1 file {verb}ed, 0 skipped.")
"""


def write_script(path, body, interpreter="/bin/sh"):
    path.write_text(f"#!{interpreter}\n{body}\n")
    path.chmod(0o755)


class MockBoard:
    """`root` holds the host's `bin`, the board's `tools`, and its temporary folder."""

    def __init__(self, root, monkeypatch):
        self.root, self.tmp = root, root / "tmp dir"
        for name in ("bin", "tools", "home", "tmp dir"):
            (root / name).mkdir()
        write_script(root / "bin/adb", _ADB, f"{sys.executable} -IS")
        monkeypatch.setenv("PATH", f"{root / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def become(self, state):
        (self.root / state).touch()

    def tool(self, name, body):
        write_script(self.root / "tools" / name, body)

    def pose_as(self, machine, cpuinfo, android=None):
        (self.root / "cpuinfo").write_text(cpuinfo)
        self.tool("uname", f'[ "$1" = -m ] && echo {machine} || /bin/uname "$@"')
        self.tool("cat", f'[ "$1" = /proc/cpuinfo ] && set -- {self.root}/cpuinfo; exec /bin/cat "$@"')
        if android:
            self.tool("getprop", f'[ "$1" = ro.product.model ] && echo Phone || echo {android}')

    def calls(self):
        log = self.root / "calls"
        return log.read_text().split() if log.exists() else []

    def leftovers(self):
        return list(self.tmp.iterdir())


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@contextmanager
def sshd(root, monkeypatch, profile=""):
    """Gives the device's address. `ssh` on PATH is the real one, with `root/ssh_config` as the user's."""
    for name in ("bin", "home", "tmp dir"):
        (root / name).mkdir()
    for key in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", root / key], check=True)
    port = free_port()
    (root / "banner").write_text("Authorized users only\n")
    write_script(root / "login", f'{profile}\nexec /bin/sh -c "$SSH_ORIGINAL_COMMAND"')
    (root / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {root}/host_key\nAuthorizedKeysFile {root}/user_key.pub\n"
        "PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nPermitUserRC no\n"
        f"KbdInteractiveAuthentication no\nBanner {root}/banner\nForceCommand {root}/login\n"
        f'SetEnv HOME={root}/home "TMPDIR={root}/tmp dir"\n'
    )
    (root / "known_hosts").write_text(f"[127.0.0.1]:{port} {(root / 'host_key.pub').read_text()}")
    (root / "ssh_config").write_text(
        f"HostName 127.0.0.1\nIdentityFile {root}/user_key\nIdentitiesOnly yes\nIdentityAgent none\n"
        f"UserKnownHostsFile {root}/known_hosts\nGlobalKnownHostsFile /dev/null\n"
        "StrictHostKeyChecking yes\nBatchMode yes\nUpdateHostKeys no\n"
    )
    write_script(root / "bin/ssh", f'exec {shlex.quote(shutil.which("ssh"))} -F {root}/ssh_config "$@"')
    monkeypatch.setenv("PATH", f"{root / 'bin'}{os.pathsep}{os.environ['PATH']}")
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(0o755, exist_ok=True)  # root's sshd wants this empty folder
    log = root / "sshd.log"
    log.touch()
    with subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", root / "sshd_config", "-E", log]) as server:
        try:
            wait_for(lambda: "listening" in log.read_text() or server.poll() is not None)
            assert server.poll() is None, log.read_text()
            yield f"ssh://{getpass.getuser()}@127.0.0.1:{port}"
        finally:
            server.terminate()
