"""Reaching a device, finding a folder on it and leaving it as it was."""

import re
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from support.boards import ADB, MockBoard, sshd

from tosmith.deploy.remote.adb import Adb
from tosmith.deploy.remote.address import AdbAddress, SshAddress, parse_address
from tosmith.deploy.remote.folder import remote_folder
from tosmith.deploy.remote.probe import probe
from tosmith.deploy.remote.ssh import Ssh
from tosmith.errors import ExecutionError, InputError, TosmithWarning

EVERY_BYTE = bytes(range(256)) * 300 + b"\r\n~.\n"


def connect(device):
    return closing((Ssh if device.startswith("ssh") else Adb)(device, parse_address(device)))


def assert_carries_every_byte(transport):
    with remote_folder(transport, 1) as folder:
        transport.upload(EVERY_BYTE, f"{folder}/it's $x")
        assert Path(folder, "it's $x").read_bytes() == EVERY_BYTE
        assert transport.download(f"{folder}/it's $x") == EVERY_BYTE
    assert not Path(folder).exists()


@pytest.fixture
def board(tmp_path, monkeypatch):
    return MockBoard(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("device", "address"),
    [
        ("ssh://pi", SshAddress("pi")),
        ("ssh://me@pi-4.local:2222", SshAddress("pi-4.local", "me", 2222)),
        ("ssh://[::1]:22", SshAddress("::1", None, 22)),
        ("adb://emulator-5554", AdbAddress("emulator-5554")),
        ("adb://phone.local:5555", AdbAddress("phone.local:5555")),
    ],
)
def test_addresses_are_read(device, address):
    assert parse_address(device) == address


@pytest.mark.parametrize(
    "device",
    [
        *("ssh://", "ssh://-v", "ssh://-l@pi", "ssh://me@-v", "ssh://a b", "ssh://pi;x", "ssh://pi\n"),
        *("ssh://pi:0", "ssh://pi:65536", "ssh://pi/tmp", "ssh://me:secret@pi", "ssh://é"),
        *("adb://", "adb://-d", "adb://a$b", "ftp://pi"),
    ],
)
def test_odd_addresses_are_refused(device):
    with pytest.raises(InputError, match=r"ssh://\[user@\]host|adb://serial"):
        parse_address(device)


@pytest.mark.parametrize("program", ["ssh", "adb"])
def test_a_missing_program_is_named(program, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ExecutionError, match=f"`{program}`, which is not on PATH; install"):
        connect(f"{program}://board")


@pytest.mark.parametrize(
    ("state", "message"), [("unauthorized", "allow USB debugging"), ("unplugged", "not found\n.*adb devices")]
)
def test_an_adb_device_that_is_not_ready_says_what_to_do(board, state, message):
    board.become(state)
    with connect(ADB) as transport, pytest.raises(ExecutionError, match=message):
        probe(transport)


def test_an_old_adb_still_gives_status_and_bytes(board):
    board.become("old")
    with connect(ADB) as transport:
        assert transport.attempt("exit 3").status == 3
        assert_carries_every_byte(transport)


@pytest.mark.parametrize("fault", ["noexec", "full"])
def test_an_unfit_temporary_folder_is_passed_over(board, fault):
    here = 'case "$PWD" in *"tmp dir"*)'
    if fault == "noexec":
        board.tool("chmod", f'{here} ;; *) /bin/chmod "$@";; esac')
    else:
        table = "Filesystem 1024-blocks Used Available Capacity Mounted on tmpfs 64 60 4 94% /tmp"
        board.tool("df", f"{here} echo {table};; esac")
    with connect(ADB) as transport, remote_folder(transport, 100_000) as folder:
        assert Path(folder).stat().st_mode & 0o777 == 0o700
        assert not board.leftovers()
    assert not Path(folder).exists()


def test_a_device_on_which_nothing_may_run_is_refused(board):
    board.tool("chmod", "true")
    refusal = pytest.raises(ExecutionError, match=r"lets programs run.*\n  set TMPDIR")
    with connect(ADB) as transport, refusal, remote_folder(transport, 1):
        pass
    assert not board.leftovers()


def test_a_lost_connection_is_an_error_and_what_is_left_is_named(board):
    with (
        connect(ADB) as transport,
        pytest.warns(TosmithWarning, match="may be left") as warned,
        pytest.raises(ExecutionError, match="lost the connection"),
        remote_folder(transport, 1) as folder,
    ):
        board.become("unplugged")
        transport.attempt("true")
    assert Path(folder).name in str(warned[0].message)


def test_only_features_of_every_core_count(board):
    cores = "processor\t: 0\nFeatures\t: fp asimd asimddp\n\nprocessor\t: 1\nFeatures\t: fp asimd\n"
    board.pose_as("aarch64", cores, android=14)
    with connect(ADB) as transport:
        found = probe(transport)
    assert found.features == {"fp", "asimd"}
    assert found.description == "Phone, aarch64, 2 cores, Android 14"


def test_another_system_is_refused(board):
    board.tool("uname", "echo Darwin")
    with connect(ADB) as transport, pytest.raises(ExecutionError, match=r"Linux or Android.*'Darwin'"):
        probe(transport)


@pytest.mark.toolchains
class TestSsh:
    def test_a_chatty_login_alters_nothing_and_one_connection_serves(self, tmp_path, monkeypatch):
        profile = "printf 'Welcome\\n42'; echo fortune >&2"
        with sshd(tmp_path, monkeypatch, profile) as device, connect(device) as transport:
            assert probe(transport).machine == subprocess.getoutput("uname -m")
            assert_carries_every_byte(transport)
            control = Path(transport._sockets.name, "ssh")
            assert control.is_socket()
        assert (tmp_path / "sshd.log").read_text().count("Accepted publickey") == 1
        assert not control.exists()

    def test_an_alias_that_asks_for_a_terminal_and_a_command_works(self, tmp_path, monkeypatch):
        with sshd(tmp_path, monkeypatch) as device:
            with (tmp_path / "ssh_config").open("a") as config:
                config.write(f"Host pi\nPort {parse_address(device).port}\n")
                config.write("RequestTTY force\nRemoteCommand exit 1\n")
            with connect("ssh://pi") as transport:
                assert_carries_every_byte(transport)

    def test_an_unknown_host_key_is_refused(self, tmp_path, monkeypatch):
        with sshd(tmp_path, monkeypatch) as device, connect(device) as transport:
            (tmp_path / "known_hosts").write_text("")
            with pytest.raises(ExecutionError, match="Host key verification failed"):
                probe(transport)
        assert (tmp_path / "known_hosts").read_text() == ""

    def test_a_server_that_is_down_is_named(self, tmp_path, monkeypatch):
        with sshd(tmp_path, monkeypatch) as device:
            pass
        refusal = pytest.raises(ExecutionError, match=f"cannot reach {re.escape(device)}.*refused")
        with connect(device) as transport, refusal:
            probe(transport)

    def test_a_profile_that_reads_the_input_is_caught(self, tmp_path, monkeypatch):
        with (
            sshd(tmp_path, monkeypatch, "read line") as device,
            connect(device) as transport,
            pytest.raises(ExecutionError, match="must not read standard input"),
        ):
            assert_carries_every_byte(transport)

    def test_a_connection_that_drops_in_a_command_is_an_error(self, tmp_path, monkeypatch):
        with (
            sshd(tmp_path, monkeypatch, f"echo $PPID > {tmp_path}/server") as device,
            connect(device) as transport,
        ):
            transport.attempt("true")
            with pytest.raises(ExecutionError, match="lost the connection"):
                transport.attempt(f"kill -9 $(cat {tmp_path}/server); sleep 1")
