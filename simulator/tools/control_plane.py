"""A real etcd and kube-apiserver on loopback."""

import contextlib
import json
import secrets
import socket
import ssl
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = Any


class Server:
    def __init__(self, port: int, token: str, folder: Path) -> None:
        self.port, self.token, self.folder = port, token, folder

    def call(self, path: str, body: Json = None) -> Json:
        return json.loads(self.fetch(path, body))

    def fetch(self, path: str, body: Json = None) -> bytes:
        request = urllib.request.Request(
            f"https://127.0.0.1:{self.port}{path}",
            None if body is None else json.dumps(body).encode(),
            {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"})
        tls = ssl.create_default_context(cafile=self.folder / "certs/apiserver.crt")
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
        return bytes(opener.open(request).read())

    def decoded(self, path: str, body: Json) -> Json:
        """The body as the server understood it, or None if it could not decode it."""
        mark = secrets.token_hex(8)
        with contextlib.suppress(urllib.error.HTTPError):
            self.call(f"{path}?dryRun=All&fieldManager={mark}", body)
        for _ in range(1000):
            for line in (self.folder / "audit.log").read_text().splitlines(keepends=True)[-3:]:
                if mark in line and line.endswith("\n"):
                    return json.loads(line).get("requestObject")
            time.sleep(0.005)
        raise TimeoutError(f"{path} never reached the audit log")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def control_plane(programs: Path) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        server = Server(free_port(), secrets.token_hex(16), Path(name))
        etcd = f"http://127.0.0.1:{free_port()}"
        (server.folder / "tokens.csv").write_text(f"{server.token},probe,1,system:masters\n")
        (server.folder / "audit.json").write_text(json.dumps({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
            "rules": [{"level": "Request", "users": ["probe"], "verbs": ["create"]}]}))
        subprocess.run(["openssl", "genrsa", "-out", "sa.key", "2048"], cwd=name, check=True)
        for program, arguments in (
            ("etcd", f"--listen-client-urls {etcd} --advertise-client-urls {etcd} "
                     f"--listen-peer-urls http://127.0.0.1:{free_port()}"),
            ("kube-apiserver",
             f"--etcd-servers {etcd} --cert-dir certs --secure-port {server.port} "
             "--bind-address 127.0.0.1 --advertise-address 192.0.2.10 --authorization-mode RBAC "
             "--service-cluster-ip-range 10.96.0.0/12 --service-account-key-file sa.key "
             "--service-account-signing-key-file sa.key --service-account-issuer probe "
             "--token-auth-file tokens.csv --audit-policy-file audit.json "
             "--audit-log-path audit.log"),
        ):
            process = subprocess.Popen([programs / program, *arguments.split()], cwd=name,
                                       stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
        for _ in range(600):
            with contextlib.suppress(OSError):
                server.call("/api/v1/namespaces/default/endpoints/kubernetes")
                server.fetch("/readyz")
                break
            time.sleep(0.5)
        yield server
