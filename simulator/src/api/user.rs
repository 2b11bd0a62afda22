//! Who makes a request.

use std::{
    collections::BTreeMap,
    str::FromStr,
    sync::{Arc, LazyLock},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::formats::{LABEL, SUBDOMAIN};

const MASTERS: &str = "system:masters";
const ACCOUNT_PREFIX: &str = "system:serviceaccount:";

/// Someone whose requests are held to the cluster's roles. Without one, a client may do anything.
///
/// It parses from a ServiceAccount's `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct User(Arc<Info>);

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
struct Info {
    username: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    uid: String,
    groups: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    extra: BTreeMap<String, Vec<String>>,
}

impl User {
    /// A user in these groups, and in `system:authenticated`.
    pub fn named(name: &str, groups: &[&str]) -> Self {
        let everyone = "system:authenticated";
        let groups = groups.iter().copied().filter(|it| *it != everyone).chain([everyone]);
        Self(
            Info {
                username: name.into(),
                groups: groups.map(String::from).collect(),
                ..Info::default()
            }
            .into(),
        )
    }

    /// A ServiceAccount. It need not exist.
    pub fn service_account(namespace: &str, name: &str) -> Self {
        let groups = ["system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
        Self::named(&format!("{ACCOUNT_PREFIX}{namespace}:{name}"), &groups)
    }

    /// A node's kubelet, which also has what the node authorizer grants.
    pub fn node(name: &str) -> Self {
        Self::named(&format!("system:node:{name}"), &["system:nodes"])
    }

    pub(crate) fn admin() -> Self {
        static ADMIN: LazyLock<User> = LazyLock::new(|| {
            User(
                Info { uid: "admin".into(), ..(*User::named("admin", &[MASTERS]).0).clone() }
                    .into(),
            )
        });
        ADMIN.clone()
    }

    /// The part of the environment that writes under a field manager. Policies tell them apart.
    pub(crate) fn behind(manager: &str) -> Self {
        static SYSTEM: LazyLock<[User; 3]> = LazyLock::new(|| {
            ["kube-controller-manager", "kube-scheduler", "kube-apiserver"]
                .map(|it| User::named(&format!("system:{it}"), &[MASTERS]))
        });
        let own = SYSTEM.iter().find(|it| it.name().strip_prefix("system:") == Some(manager));
        own.cloned().unwrap_or_else(Self::admin)
    }

    /// From a `UserInfo`, with just the groups that it lists.
    pub(crate) fn from_json(info: &Value) -> Self {
        Self(Info::deserialize(info).unwrap_or_default().into())
    }

    pub(crate) fn to_json(&self) -> Value {
        serde_json::json!(self.0)
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.username
    }

    pub(crate) fn is_in(&self, group: &str) -> bool {
        self.0.groups.iter().any(|it| it == group)
    }

    pub(crate) fn is_unlimited(&self) -> bool {
        self.is_in(MASTERS)
    }

    pub(crate) fn node_name(&self) -> Option<&str> {
        self.name().strip_prefix("system:node:").filter(|_| self.is_in("system:nodes"))
    }
}

/// The namespace and the name in a ServiceAccount's user name.
pub(crate) fn account_of(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix(ACCOUNT_PREFIX)?.split_once(':')
}

impl FromStr for User {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('/').or(account_of(text));
        let parts =
            parts.filter(|(namespace, name)| LABEL.allows(namespace) && SUBDOMAIN.allows(name));
        parts.map(|(namespace, name)| Self::service_account(namespace, name)).ok_or_else(|| {
            format!(
                "{text:?} is not a ServiceAccount; write namespace/name, as in default/my-operator"
            )
        })
    }
}
