//! What an operator needs to be allowed, and the roles that allow just that.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{
    api::rbac::v1::{
        ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde_json::{Value, json};

use crate::Source;

/// A verb of RBAC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
#[expect(missing_docs, reason = "they are Kubernetes' own")]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    Bind,
    Escalate,
}

impl Verb {
    pub(crate) const READ: &[Self] = &[Self::Get, Self::List, Self::Watch];
}

/// A set of RBAC rights. [`Graph::rights`](crate::Graph::rights) derives them from what is declared.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Rights(BTreeSet<Right>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Right {
    namespace: Option<String>,
    group: String,
    resource: String,
    name: Option<String>,
    verb: Verb,
}

impl Rights {
    /// These verbs on the objects of a source: in its namespace and for its one name, if it has them.
    pub fn of<T>(source: &Source<T>, verbs: &[Verb]) -> Self {
        let scope = &source.scope;
        let right = |verb: &Verb| Right {
            namespace: scope.namespace.clone().filter(|_| scope.namespaced),
            group: scope.resource.group.clone(),
            resource: scope.resource.plural.clone(),
            // RBAC cannot limit a create to a name.
            name: scope.name().filter(|_| *verb != Verb::Create).map(String::from),
            verb: *verb,
        };
        Self(verbs.iter().map(right).collect())
    }

    /// These verbs on resources that have no Rust type, or on subresources, everywhere.
    pub fn on(group: &str, resources: &[&str], verbs: &[Verb]) -> Self {
        let right = |resource: &str, verb| Right {
            namespace: None,
            group: group.into(),
            resource: resource.into(),
            name: None,
            verb,
        };
        Self(resources.iter().flat_map(|it| verbs.iter().map(|verb| right(it, *verb))).collect())
    }

    /// Both together.
    pub fn and(mut self, mut other: Self) -> Self {
        self.0.append(&mut other.0);
        self
    }

    /// Those that `other` does not grant already.
    pub fn beyond(mut self, other: &Self) -> Self {
        self.0.retain(|right| !other.0.iter().any(|it| it.includes(right)));
        self
    }

    /// Those in one API group; `""` is the core group.
    pub fn in_group(mut self, group: &str) -> Self {
        self.0.retain(|right| right.group == group);
        self
    }

    pub(crate) fn subresource(self, name: &str) -> Self {
        let below = |it: Right| Right { resource: format!("{}/{name}", it.resource), ..it };
        Self(self.0.into_iter().map(below).collect())
    }

    /// The fewest rules that grant them in each namespace, and for `None` in all.
    pub fn rules(&self) -> BTreeMap<Option<String>, Vec<PolicyRule>> {
        let mut verbs = BTreeMap::<_, Vec<_>>::new();
        for right in &self.0 {
            if !self.0.iter().any(|it| it != right && it.includes(right)) {
                let Right { namespace, group, resource, name, verb } = right;
                let verb = format!("{verb:?}").to_lowercase();
                verbs.entry((namespace, group, name, resource)).or_default().push(verb);
            }
        }
        let mut resources = BTreeMap::<_, Vec<_>>::new();
        for ((namespace, group, name, resource), verbs) in verbs {
            resources.entry((namespace, group, name, verbs)).or_default().push(resource.clone());
        }
        let mut rules = BTreeMap::<_, Vec<_>>::new();
        for ((namespace, group, name, verbs), resources) in resources {
            rules.entry(namespace.clone()).or_default().push(PolicyRule {
                api_groups: Some(vec![group.clone()]),
                resources: Some(resources),
                resource_names: name.clone().map(|name| vec![name]),
                verbs,
                ..PolicyRule::default()
            });
        }
        rules
    }

    /// The ClusterRole, Roles and bindings of this name that give them to a subject.
    pub fn grants(&self, name: &str, subject: &Subject) -> Vec<Value> {
        let grant = |(namespace, rules): (Option<String>, _)| {
            let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
            let group = "rbac.authorization.k8s.io".into();
            let role_ref = RoleRef { api_group: group, kind: kind.into(), name: name.into() };
            let metadata = ObjectMeta { name: Some(name.into()), namespace, ..Default::default() };
            let (rules, subjects) = (Some(rules), Some(vec![subject.clone()]));
            match metadata.namespace {
                Some(_) => [
                    json!(Role { metadata: metadata.clone(), rules }),
                    json!(RoleBinding { metadata, role_ref, subjects }),
                ],
                None => [
                    json!(ClusterRole {
                        metadata: metadata.clone(),
                        rules,
                        aggregation_rule: None
                    }),
                    json!(ClusterRoleBinding { metadata, role_ref, subjects }),
                ],
            }
        };
        self.rules().into_iter().flat_map(grant).collect()
    }
}

impl FromIterator<Self> for Rights {
    fn from_iter<I: IntoIterator<Item = Self>>(all: I) -> Self {
        all.into_iter().fold(Self::default(), Self::and)
    }
}

impl Right {
    fn includes(&self, other: &Self) -> bool {
        (self.verb, &self.group, &self.resource) == (other.verb, &other.group, &other.resource)
            && (self.namespace.is_none() || self.namespace == other.namespace)
            && (self.name.is_none() || self.name == other.name)
    }
}
