"""A kopf operator with a common bug: each Greeter gets a ConfigMap, and a Deployment that reads it."""

import logging
import zlib
from typing import Any

import kopf
from kubernetes import config, dynamic

cluster = dynamic.DynamicClient(config.new_client_from_config())
config_maps = cluster.resources.get(api_version="v1", kind="ConfigMap")
deployments = cluster.resources.get(api_version="apps/v1", kind="Deployment")


@kopf.on.create("greeters")
def create(name: str, spec: kopf.Spec, **_: Any) -> None:
    labels = {"app": name}
    container = {"name": "web", "image": "web:1", "envFrom": [{"configMapRef": {"name": name}}]}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    apply(config_maps, name, data={"GREETING": spec["greeting"]})
    apply(deployments, name, spec={"selector": {"matchLabels": labels}, "template": template})


@kopf.on.update("greeters")
def update(name: str, namespace: str, spec: kopf.Spec, logger: logging.Logger, **_: Any) -> None:
    greeting = spec["greeting"]
    # The bug: after a crash between the two writes below, nothing looks changed.
    if config_maps.get(name, namespace).data["GREETING"] == greeting:
        logger.info("The greeting is up to date.")
        return
    apply(config_maps, name, data={"GREETING": greeting})
    restart = {"annotations": {"checksum": str(zlib.crc32(greeting.encode()))}}
    deployments.patch({"spec": {"template": {"metadata": restart}}}, name, namespace)


def apply(resource: dynamic.Resource, name: str, **fields: Any) -> None:
    child = {"apiVersion": resource.group_version, "kind": resource.kind, "metadata": {"name": name}}
    kopf.adopt(child)
    resource.server_side_apply(child | fields, field_manager="greeter")
