//! kubectl says the same against the simulated and the real API server.
//!
//! No command shows a Service's events. Now and then the real server sees a new Service before its
//! address, and writes one.

use std::{fs, path::Path};

use reconvoy_tests::{ControlPlane, tools};

use super::Served;

const WEB: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: c, image: 'img:1'}]}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
";
const CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget, shortNames: [wd], categories: [all]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}
      additionalPrinterColumns: [{name: Replicas, type: integer, jsonPath: .spec.replicas}]
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {replicas: {type: integer, description: How many}}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
";
const EVENTS: &str = "
apiVersion: v1
kind: Event
metadata: {name: web.1}
involvedObject: {apiVersion: apps/v1, kind: Deployment, namespace: default, name: web}
type: Warning
reason: Tried
message: It was tried
---
apiVersion: v1
kind: Event
metadata: {name: node-1.1}
involvedObject: {apiVersion: v1, kind: Node, name: node-1}
reason: Unrelated
";

fn write_files(folder: &Path) {
    let list = |item: &str| {
        format!(
            "{{apiVersion: v1, kind: List, items: [{{apiVersion: v1, kind: ConfigMap, {item}}}]}}"
        )
    };
    fs::create_dir(folder.join("k")).unwrap();
    for (name, text) in [
        ("k/d.yaml", WEB.into()),
        ("k/kustomization.yaml", "resources: [d.yaml]".into()),
        ("d2.yaml", WEB.replace("img:1", "img:2")),
        ("typo.yaml", WEB.replace("  selector: {match", "  replica: 2\n  selector: {match")),
        ("list.yaml", list("metadata: {name: inlist}")),
        ("bad-list.yaml", list("metadata: {name: inlist}, dta: {}")),
        ("crd.yaml", CRD.into()),
        ("events.yaml", EVENTS.into()),
        (
            "w.yaml",
            "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {replicas: 1}}"
                .into(),
        ),
        ("node.yaml", "{apiVersion: v1, kind: Node, metadata: {name: node-1}}".into()),
    ] {
        // kubectl takes a file that starts with a brace for JSON.
        fs::write(folder.join(name), format!("---\n{text}")).unwrap();
    }
}

/// Without ages, allocated addresses, UIDs, and the widths of columns.
fn steady(output: &[u8]) -> String {
    let varies = |word: &str| {
        word.starts_with("10.")
            || word.contains("-uid=")
            || (word.ends_with('s') && word.starts_with(|it: char| it.is_ascii_digit()))
    };
    let line = |line: &str| {
        line.split_whitespace()
            .map(|it| if varies(it) { "_" } else { it })
            .collect::<Vec<_>>()
            .join(" ")
            + "\n"
    };
    let text = String::from_utf8_lossy(output);
    // The real server quotes a whole patched object, which could be a Secret.
    let text = match (text.split_once("Invalid value: \"map["), text.split_once("]\": strict")) {
        (Some((before, _)), Some((_, after))) => {
            format!("{before}Invalid value: \"\": strict{after}")
        }
        _ => text.into(),
    };
    text.lines().map(line).collect()
}

#[tokio::test]
async fn kubectl_says_the_same_against_both_servers() {
    let (plane, served) = (ControlPlane::start().await, Served::start(&[], &[]).await);
    write_files(served.folder.path());
    let mut differences = String::new();
    for line in include_str!("commands.txt").lines() {
        let [real, simulated] =
            [plane.kubeconfig("admin"), served.kubeconfig.clone()].map(|kubeconfig| {
                let mut shell = tools::confined("sh", &kubeconfig);
                shell.args(["-fc", &format!("{} {line}", tools::program("kubectl").display())]);
                let output = shell.current_dir(served.folder.path()).output().unwrap();
                format!("{}{}{}", steady(&output.stdout), steady(&output.stderr), output.status)
            });
        if real != simulated {
            differences +=
                &format!("== kubectl {line}\n-- real\n{real}\n-- simulated\n{simulated}\n");
        }
    }
    assert!(differences.is_empty(), "{differences}");
}
