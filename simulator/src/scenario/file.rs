//! The format of a scenario file. Its JSON Schema is derived from these types.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

use crate::time::Time;

pub(super) type Name = Spanned<String>;
pub(super) type Manifest = Map<String, Value>;

/// A cluster, the processes under test, what happens to them, and what must hold.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Scenario {
    /// The version of this format: 1.
    pub(super) version: u32,
    /// Its name in reports.
    pub(super) name: String,
    /// One line on what it shows.
    #[serde(default)]
    pub(super) description: String,
    /// How many seeds to run unless told otherwise. With 0 there is only the run without faults.
    #[schemars(with = "Option<u64>")]
    pub(super) seeds: Option<Spanned<u64>>,
    #[serde(default)]
    pub(super) cluster: Cluster,
    /// Programs in any language, by name. A scenario that has one is run by `sim test`, in real time.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Program>")]
    pub(super) programs: BTreeMap<String, Spanned<Program>>,
    pub(super) processes: Vec<Process>,
    #[serde(default)]
    #[schemars(with = "Vec<Step>")]
    pub(super) steps: Vec<Spanned<Step>>,
    #[serde(default)]
    pub(super) faults: Faults,
    /// What must hold after every write.
    #[serde(default)]
    pub(super) invariants: Vec<Rule>,
    /// Objects as they must be in the end. Only the fields given are compared, and a list must
    /// contain a match for each item given. An item may also be a name and a rule, as an invariant is.
    #[serde(default)]
    #[schemars(with = "Vec<Manifest>")]
    pub(super) expect: Vec<Spanned<Manifest>>,
    /// Oracles that do not apply.
    #[serde(default)]
    pub(super) waive: Vec<Waiver>,
    /// Violations that outside actors cause. They must be repaired in the end.
    #[serde(default)]
    pub(super) tolerate: Vec<Tolerance>,
    /// Fields that rightly record the road taken, by a part of their dotted path.
    #[serde(default)]
    pub(super) ignore_fields: Vec<String>,
    /// How long nothing must change for the cluster to be at rest.
    pub(super) quiet_for: Option<Time>,
    /// How long it may go on without progress after the last step or fault.
    pub(super) converges_within: Option<Time>,
}

/// The cluster before any process starts.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Cluster {
    /// 3 by default.
    #[schemars(with = "Option<usize>")]
    pub(super) nodes: Option<Spanned<usize>>,
    /// Named fixtures: objects, models and invariants that the binary provides.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub(super) with: Vec<Name>,
    #[serde(default)]
    pub(super) objects: Vec<Manifest>,
    /// Files of manifests, which are loaded before the objects.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub(super) load: Vec<Name>,
    /// The built-in controllers that a process stands in for, such as deployments.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub(super) without: Vec<Name>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "external"), expect(dead_code, reason = "none is ever run"))]
pub(super) struct Program {
    /// The program and its arguments. Each {port} becomes a free port, and {kubeconfig} that file's path.
    pub(super) command: Vec<String>,
    /// More variables for its environment, with the same placeholders.
    #[serde(default)]
    pub(super) env: BTreeMap<String, String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    pub(super) name: String,
    /// A CEL expression, in which each resource is a list of its objects: size(pods) <= 3.
    #[schemars(with = "String")]
    pub(super) rule: Name,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Process {
    pub(super) name: String,
    /// The name of a program, or of one release of it, that the binary or the file provides.
    #[schemars(with = "String")]
    pub(super) runs: Name,
    /// 1 by default.
    pub(super) replicas: Option<u8>,
    /// One for each node instead, named like it with this name in place of "node".
    #[serde(default)]
    pub(super) on_each_node: bool,
    /// As namespace/name. It then has only the rights that the cluster's roles give that account.
    #[schemars(with = "Option<String>")]
    pub(super) service_account: Option<Name>,
}

/// A step has one of apply, patch, delete, do, start, stop, restart and upgrade.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Step {
    /// The time after the start. A step has this or `when`, and an undo has neither.
    pub(super) at: Option<Time>,
    /// What it waits for once the step before it is taken: "rest", "now", or a partial object that
    /// must match, as under `expect`. Without a name, any object of that kind will do. "every-write"
    /// is "rest", with one more run for each write before that, in which the step is taken there.
    #[schemars(with = "Option<Value>")]
    pub(super) when: Option<Spanned<Value>>,
    /// What the story calls it.
    pub(super) name: Option<String>,
    /// An object to apply server-side, or a file of them.
    #[schemars(with = "Option<Value>")]
    pub(super) apply: Option<Spanned<Value>>,
    /// A merge patch that names its object, or a file of them.
    #[schemars(with = "Option<Value>")]
    pub(super) patch: Option<Spanned<Value>>,
    /// Names an object to delete, or a file of them.
    #[schemars(with = "Option<Value>")]
    pub(super) delete: Option<Spanned<Value>>,
    /// A named action that the binary provides.
    #[schemars(with = "Option<String>")]
    pub(super) r#do: Option<Name>,
    pub(super) start: Option<Process>,
    /// The name of a process.
    #[schemars(with = "Option<String>")]
    pub(super) stop: Option<Name>,
    /// The name of a process.
    #[schemars(with = "Option<String>")]
    pub(super) restart: Option<Name>,
    pub(super) upgrade: Option<Upgrade>,
    /// What the fault "revert" does to take this step back.
    #[schemars(with = "Option<Box<Step>>")]
    pub(super) undo: Option<Box<Spanned<Step>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Upgrade {
    #[schemars(with = "String")]
    pub(super) process: Name,
    /// The program that replaces it.
    #[schemars(with = "String")]
    pub(super) to: Name,
    /// How long old and new run together: 0s for all at once. By default 20s, or in real time twice quietFor.
    pub(super) overlap: Option<Time>,
}

/// Every kind of fault but etcd-restore and early-step is on unless this says otherwise.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Faults {
    #[schemars(with = "Option<Vec<String>>")]
    pub(super) only: Option<Vec<Name>>,
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub(super) except: Vec<Name>,
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub(super) also: Vec<Name>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Waiver {
    #[schemars(with = "String")]
    pub(super) oracle: Name,
    /// Only for subjects that start like this, as in pods/default/web-.
    #[serde(default)]
    pub(super) r#for: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Tolerance {
    #[schemars(with = "String")]
    pub(super) invariant: Name,
    /// The start of the actor's name.
    pub(super) by: String,
}
