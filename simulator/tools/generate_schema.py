#!/usr/bin/env python3
"""Write the simulator's tables in src/api/generated from a real kube-apiserver.

usage: generate_schema.py BIN_FOLDER

BIN_FOLDER holds etcd and kube-apiserver, which this starts on loopback and ends again.

Discovery and OpenAPI give the resources, field types and list keys. They do not say which
zero values Go drops or which constants it fills in, so each kind is also probed: the audit
log shows a request after decoding and defaulting, even when validation then refuses it.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

from control_plane import Json, Server, control_plane
from wire_format import messages

Sightings = dict[tuple[str, str], set[str]]  # (type, field) -> the JSON values that came back

KEPT = {"$ref", "additionalProperties", "allOf", "default", "enum", "format", "items",
        "oneOf", "properties", "required", "type"}
ZERO: dict[str, Json] = {"string": "", "integer": 0, "number": 0, "boolean": False}
ABSENT = "absent"
DEEPEST = 12
# Recursive, and so not probed. Go leaves out its zero values, but for these pointers.
OPAQUE = "JSONSchemaProps"
POINTERS = {"$ref", "x-kubernetes-list-type", "x-kubernetes-map-type",
            "x-kubernetes-preserve-unknown-fields"}
# These depend on other fields, so the simulator computes them.
COMPUTED = {"Container.imagePullPolicy", "EphemeralContainer.imagePullPolicy",
            "ImageVolumeSource.pullPolicy", "JobSpec", "ServiceSpec", "ServicePort.targetPort",
            "RollingUpdateDaemonSet", "RollingUpdateDeployment", "RollingUpdateStatefulSetStrategy",
            "StatefulSetUpdateStrategy", "ObjectMeta", "Subject", "ClientIPConfig", "LoadBalancerIngress",
            "CustomResourceDefinitionNames", "DeviceTaint.timeAdded",
            "ExactDeviceRequest.count", "DeviceSubRequest.count",
            "HorizontalPodAutoscalerSpec.targetCPUUtilizationPercentage"}
# These differ from one cluster to the next.
PASSING = {"namespaces", "leases", "events", "configmaps", "ipaddresses"}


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


def probe(types: Json, schema: Json, zeros: bool, depth: int = DEEPEST) -> Json:
    """Down to a depth, every struct present and every list with one item; scalars zero, or else left out."""
    if "$ref" in schema:
        target = types[schema["$ref"]]
        return probe(types, target, zeros, depth) if "properties" in target else None
    if "properties" in schema:
        fields = {k: probe(types, v, zeros, depth - 1) for k, v in schema["properties"].items()
                  if k != "managedFields" and depth > 0}
        return {k: v for k, v in fields.items() if v is not None}
    if schema.get("type") == "array":
        item = probe(types, schema["items"], zeros, depth)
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
        if value is not None and not isinstance(value, (dict, list)):
            types[name]["properties"][field]["x-when-absent"] = value


def annotate_nulls(types: Json, shallow: Sightings) -> None:
    """Whether Go writes null for a list or a pointer that is unset does not follow from `required`."""
    for (name, field), values in shallow.items():
        schema = types[name]["properties"][field]
        if "default" in schema:
            continue
        if "null" in values:
            schema["x-when-absent"] = None
        elif ABSENT in values and field in types[name].get("required", []) and "$ref" in schema:
            schema["x-omit-zero"] = True


def keywords(published: Json) -> Json:
    schema = trimmed(published)
    for name, keyword in schema["properties"].items():
        if keyword.get("type") in ("string", "boolean") and name not in POINTERS:
            keyword["x-omit-zero"] = True
    return schema


def first_objects(server: Server, root: str, entry: Json) -> list[Json]:
    """What a new cluster has of one resource, without what differs from one start to the next."""
    listing = server.call(f"{root}/{entry['name']}")
    for item in listing["items"]:
        item |= {"apiVersion": listing["apiVersion"], "kind": entry["kind"]}
        item.pop("description", None)
        for field in ("uid", "resourceVersion", "creationTimestamp", "managedFields"):
            item["metadata"].pop(field, None)
        for condition in item.get("status", {}).get("conditions", []):
            condition |= {"lastTransitionTime": "2025-01-01T00:00:00Z", "message": ""}
    port = f":{server.port},"
    return list(json.loads(compact(listing["items"]).replace(port, ":6443,")
                           .replace(f":{server.port}}}", ":6443}")))


def compact(value: Json) -> str:
    return json.dumps(value, separators=(",", ":"), sort_keys=True)


def rows(table: Json) -> str:
    """One line to an entry, so that a new version gives a readable difference."""
    if isinstance(table, list):
        return "[\n" + ",\n".join(map(compact, table)) + "\n]"
    return "{\n" + ",\n".join(f'"{name}":{compact(table[name])}' for name in sorted(table)) + "\n}"


def main() -> None:
    programs = Path(sys.argv[1]).resolve()
    with control_plane(programs) as server:
        roots = ["/api/v1"] + [f"/apis/{version['groupVersion']}"
                               for group in server.call("/apis")["groups"]
                               for version in group["versions"]]
        types: Json = {}
        published: Json = {}
        for root in roots:
            for name, schema in server.call(f"/openapi/v3{root}")["components"]["schemas"].items():
                published[name] = schema
                types[name] = ({"type": "object", "x-kubernetes-preserve-unknown-fields": True}
                               if name.endswith(OPAQUE) else trimmed(schema))
        by_kind = {(g["group"], g["version"], g["kind"]): name for name, schema in types.items()
                   for g in schema.pop("x-kubernetes-group-version-kind", [])}
        resources: list[Json] = []
        objects: list[Json] = []
        sightings: dict[bool, Sightings] = {True: defaultdict(set), False: defaultdict(set)}
        shallow: Sightings = defaultdict(set)
        for root in roots:
            listing = server.call(root)
            group, _, version = listing["groupVersion"].rpartition("/")
            for entry in listing["resources"]:
                if "/" in entry["name"]:
                    continue
                name = by_kind[group, version, entry["kind"]]
                entry.pop("storageVersionHash", None)
                resources.append(entry | {
                    "group": group, "version": version, "schema": name,
                    "subresources": [r["name"].split("/")[1] for r in listing["resources"]
                                     if r["name"].startswith(entry["name"] + "/")]})
                if "watch" in entry["verbs"] and entry["name"] not in PASSING:
                    objects += first_objects(server, root, entry)
                if "create" not in entry["verbs"]:
                    continue
                scope = "/namespaces/default" if entry["namespaced"] else ""
                probes = [(zeros, DEEPEST, seen) for zeros, seen in sightings.items()]
                for zeros, depth, seen in probes + [(False, it, shallow) for it in range(DEEPEST)]:
                    sent = probe(types, types[name], zeros, depth)
                    sent |= {"apiVersion": listing["groupVersion"], "kind": entry["kind"]}
                    got = server.decoded(f"{root}{scope}/{entry['name']}", sent)
                    if got is None:
                        print(f"{entry['name']} could not be probed", file=sys.stderr)
                    else:
                        compare(types, name, sent, got, seen)
        annotate(types, sightings[True], sightings[False])
        annotate_nulls(types, shallow)
        types |= {name: keywords(it) for name, it in published.items() if name.endswith(OPAQUE)}
        server_version = server.call("/version")["gitVersion"]

    types = {name: schema for name, schema in types.items() if not name.endswith("List")}
    folder = Path(__file__).parent.parent / "src/api/generated"
    (folder / "kinds.json").write_text(
        f'{{"version":"{server_version}",\n"resources":{rows(resources)},\n"types":{rows(types)}}}\n')
    (folder / "objects.json").write_text(rows(objects) + "\n")
    (folder / "protobuf.json").write_text(rows(messages(programs / "kube-apiserver", published)) + "\n")


if __name__ == "__main__":
    main()
