import shutil
import subprocess
import threading

import pytest

from tests.leaks import comes_true


@pytest.fixture(autouse=True)
def no_token_and_no_thread_left(monkeypatch):
    monkeypatch.delenv("FEHU_TOKEN", raising=False)
    yield
    ours = ("fehu server", "fehu client")
    assert comes_true(lambda: not any(thread.name in ours for thread in threading.enumerate()))


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """The files of a certificate for localhost and of its key, made as docs/remote.md says."""
    if shutil.which("openssl") is None:
        pytest.skip("openssl is not installed")
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -days 365 -keyout key.pem -out cert.pem "
        "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"
