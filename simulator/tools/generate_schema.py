#!/usr/bin/env python3
"""Write the simulator's table of built-in kinds from a real kube-apiserver.

usage: generate_schema.py BIN_FOLDER > simulator/src/api/schema/builtin.json

BIN_FOLDER holds etcd and kube-apiserver, which this starts on loopback and ends again.

Discovery and OpenAPI give the resources, field types and list keys. They do not say which
zero values Go drops or which constants it fills in, so each kind is also probed: the audit
log shows a request after decoding and defaulting, even when validation then refuses it.
"""

import contextlib
import json
import secrets
import socket
import ssl
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = Any
Sightings = dict[tuple[str, str], set[str]]  # (type, field) -> the JSON values that came back

KEPT = {"$ref", "additionalProperties", "allOf", "default", "format", "items", "oneOf",
        "properties", "required", "type"}
ZERO: dict[str, Json] = {"string": "", "integer": 0, "number": 0, "boolean": False}
ABSENT = "absent"
# Recursive, and only ever found inside an atomic list.
OPAQUE = "JSONSchemaProps"
# These depend on other fields, so the simulator computes them.
COMPUTED = {"Container.imagePullPolicy", "EphemeralContainer.imagePullPolicy",
            "ImageVolumeSource.pullPolicy", "JobSpec", "ServiceSpec", "ServicePort.targetPort",
            "RollingUpdateDaemonSet", "RollingUpdateDeployment", "RollingUpdateStatefulSetStrategy",
            "StatefulSetUpdateStrategy", "ObjectMeta", "Subject", "ClientIPConfig", "LoadBalancerIngress",
            "CustomResourceDefinitionNames", "DeviceTaint.timeAdded"}


class Server:
    def __init__(self, port: int, token: str, folder: Path) -> None:
        self.port, self.token, self.folder = port, token, folder

    def call(self, path: str, body: Json = None) -> Json:
        request = urllib.request.Request(
            f"https://127.0.0.1:{self.port}{path}",
            None if body is None else json.dumps(body).encode(),
            {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"})
        tls = ssl.create_default_context(cafile=self.folder / "certs/apiserver.crt")
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
        return json.load(opener.open(request))

    def decoded(self, path: str, body: Json) -> Json:
        """The body as the server understood it, or None if it could not decode it."""
        mark = secrets.token_hex(8)
        with contextlib.suppress(urllib.error.HTTPError):
            self.call(f"{path}?dryRun=All&fieldManager={mark}", body)
        for _ in range(100):
            for line in (self.folder / "audit.log").read_text().splitlines(keepends=True):
                if mark in line and line.endswith("\n"):
                    return json.loads(line).get("requestObject")
            time.sleep(0.05)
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
             "--bind-address 127.0.0.1 --advertise-address 127.0.0.1 "
             "--endpoint-reconciler-type none --service-account-key-file sa.key "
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
                server.call("/api/v1/namespaces/default/services/kubernetes")
                break
            time.sleep(0.5)
        yield server


def trimmed(schema: Json) -> Json:
    """A schema without prose, and with references as plain type names."""
    schema = schema | schema.get("allOf", [{}])[0]
    kept = {k: v for k, v in schema.items()
            if k != "allOf" and (k in KEPT or k.startswith("x-kubernetes-"))}
    kept.pop("x-kubernetes-unions", None)
    if "$ref" in kept:
        kept["$ref"] = kept["$ref"].rsplit("/", 1)[1]
    for key in ("items", "additionalProperties"):
        if isinstance(kept.get(key), dict):
            kept[key] = trimmed(kept[key])
            kept[key].pop("default", None)
    if "properties" in kept:
        kept["properties"] = {k: trimmed(v) for k, v in kept["properties"].items()}
    return kept


def probe(types: Json, schema: Json, zeros: bool) -> Json:
    """Every struct present and every list with one item; scalars zero, or else left out."""
    if "$ref" in schema:
        target = types[schema["$ref"]]
        return probe(types, target, zeros) if "properties" in target else None
    if "properties" in schema:
        fields = {k: probe(types, v, zeros) for k, v in schema["properties"].items()
                  if k != "managedFields"}
        return {k: v for k, v in fields.items() if v is not None}
    if schema.get("type") == "array":
        item = probe(types, schema["items"], zeros)
        return [item] if isinstance(item, dict) else None
    return ZERO.get(schema.get("type")) if zeros else None


def compare(types: Json, name: str, sent: Json, got: Json, seen: Sightings) -> None:
    for field, schema in types[name].get("properties", {}).items():
        before, after = sent.get(field), got.get(field)
        if isinstance(before, dict) and isinstance(after, dict):
            compare(types, schema["$ref"], before, after, seen)
        elif isinstance(before, list) and after:
            compare(types, schema["items"]["$ref"], before[0], after[0], seen)
        elif field not in ("apiVersion", "kind") or "metadata" not in types[name]["properties"]:
            seen[name, field].add(json.dumps(after) if field in got else ABSENT)


def annotate(types: Json, with_zeros: Sightings, without: Sightings) -> None:
    for (name, field), values in with_zeros.items():
        schema = types[name]["properties"][field]
        if schema.get("type") in ZERO and json.dumps(ZERO[schema["type"]]) not in values:
            schema["x-omit-zero"] = True
    for (name, field), values in without.items():
        short = name.rsplit(".", 1)[1]
        if len(values) > 1 or ABSENT in values or {short, f"{short}.{field}"} & COMPUTED:
            continue
        value = json.loads(min(values))
        if not isinstance(value, (dict, list)):
            types[name]["properties"][field]["x-when-absent"] = value


def main() -> None:
    with control_plane(Path(sys.argv[1]).resolve()) as server:
        roots = ["/api/v1"] + [f"/apis/{version['groupVersion']}"
                               for group in server.call("/apis")["groups"]
                               for version in group["versions"]]
        types: Json = {}
        for root in roots:
            for name, schema in server.call(f"/openapi/v3{root}")["components"]["schemas"].items():
                types[name] = ({"type": "object", "x-kubernetes-preserve-unknown-fields": True}
                               if name.endswith(OPAQUE) else trimmed(schema))
        by_kind = {(g["group"], g["version"], g["kind"]): name for name, schema in types.items()
                   for g in schema.pop("x-kubernetes-group-version-kind", [])}
        resources: list[Json] = []
        sightings: dict[bool, Sightings] = {True: defaultdict(set), False: defaultdict(set)}
        for root in roots:
            listing = server.call(root)
            group, _, version = listing["groupVersion"].rpartition("/")
            for entry in listing["resources"]:
                if "/" in entry["name"] or "watch" not in entry["verbs"]:
                    continue
                name = by_kind[group, version, entry["kind"]]
                entry.pop("storageVersionHash", None)
                resources.append(entry | {
                    "group": group, "version": version, "schema": name,
                    "subresources": [r["name"].split("/")[1] for r in listing["resources"]
                                     if r["name"].startswith(entry["name"] + "/")]})
                scope = "/namespaces/default" if entry["namespaced"] else ""
                for zeros, seen in sightings.items():
                    sent = probe(types, types[name], zeros)
                    sent |= {"apiVersion": listing["groupVersion"], "kind": entry["kind"]}
                    got = server.decoded(f"{root}{scope}/{entry['name']}", sent)
                    if got is None:
                        print(f"{entry['name']} could not be probed", file=sys.stderr)
                    else:
                        compare(types, name, sent, got, seen)
        annotate(types, sightings[True], sightings[False])
        server_version = server.call("/version")["gitVersion"]

    def compact(value: Json) -> str:
        return json.dumps(value, separators=(",", ":"), sort_keys=True)

    rows = [f'"{name}":{compact(types[name])}' for name in sorted(types)
            if not name.endswith("List")]
    print(f'{{"version":"{server_version}",\n"resources":[')
    print(",\n".join(map(compact, resources)) + '\n],\n"types":{')
    print(",\n".join(rows) + "\n}}")


if __name__ == "__main__":
    main()
