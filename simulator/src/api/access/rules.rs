//! What the rules of a role allow, and which of them are bound to whom.

use serde_json::Value;

use crate::{
    api::{
        object::Object,
        store::Store,
        user::{User, account_of},
    },
    json::Json,
};

pub(crate) const ROLES: &str = "roles.rbac.authorization.k8s.io";
pub(crate) const CLUSTER_ROLES: &str = "clusterroles.rbac.authorization.k8s.io";
pub(super) const BINDINGS: &str = "rolebindings.rbac.authorization.k8s.io";
pub(super) const CLUSTER_BINDINGS: &str = "clusterrolebindings.rbac.authorization.k8s.io";

/// One thing that someone wants to do.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ask<'a> {
    pub(crate) verb: &'a str,
    pub(crate) group: &'a str,
    /// Such as `pods` or `pods/status`; or a path such as `/metrics`.
    pub(crate) resource: &'a str,
    pub(crate) namespace: &'a str,
    pub(crate) name: &'a str,
}

impl Ask<'_> {
    pub(super) fn is_path(&self) -> bool {
        self.resource.starts_with('/')
    }

    pub(super) fn is_allowed_by(&self, rule: &Value) -> bool {
        let has =
            |list: &str, value: &str| rule[list].items().iter().any(|it| it == value || it == "*");
        if self.is_path() {
            let covers = |it: &Value| match it.text().strip_suffix('*') {
                Some(start) => self.resource.starts_with(start),
                None => it == self.resource,
            };
            return has("verbs", self.verb) && rule["nonResourceURLs"].items().iter().any(covers);
        }
        let any_parent = |(_, part)| rule["resources"].lists(&format!("*/{part}"));
        has("verbs", self.verb)
            && has("apiGroups", self.group)
            && (has("resources", self.resource)
                || self.resource.split_once('/').is_some_and(any_parent))
            && (rule["resourceNames"].items().is_empty() || rule["resourceNames"].lists(self.name))
    }
}

/// Each single thing that a rule allows.
pub(super) fn expand<'a>(rule: &'a Value, namespace: &'a str) -> Vec<Ask<'a>> {
    let list = |name: &str| rule[name].items().iter().map(Json::text);
    let names: Vec<_> = list("resourceNames")
        .chain(rule["resourceNames"].items().is_empty().then_some(""))
        .collect();
    let mut all = Vec::new();
    for verb in list("verbs") {
        let paths = list("nonResourceURLs").map(|it| if it == "*" { "/*" } else { it });
        all.extend(paths.map(|resource| Ask { verb, resource, ..Ask::default() }));
        for (group, resource) in
            list("apiGroups").flat_map(|group| list("resources").map(move |it| (group, it)))
        {
            all.extend(names.iter().map(|name| Ask { verb, group, resource, namespace, name }));
        }
    }
    all
}

/// The rules that one binding gives.
#[derive(Clone)]
pub(crate) struct Grant {
    /// Empty for all.
    pub(crate) namespace: String,
    pub(crate) rules: Vec<Value>,
    /// Which binding and role this is.
    pub(crate) source: String,
    /// Whether every cluster has it.
    pub(super) is_standard: bool,
}

impl Grant {
    pub(crate) fn applies_in(&self, namespace: &str) -> bool {
        self.namespace.is_empty() || self.namespace == namespace
    }

    pub(super) fn allows(&self, ask: &Ask) -> bool {
        self.applies_in(ask.namespace) && self.rules.iter().any(|rule| ask.is_allowed_by(rule))
    }
}

pub(super) fn role<'a>(store: &'a Store, reference: &Value, namespace: &str) -> Option<&'a Object> {
    let (resource, namespace) =
        if reference["kind"] == "Role" { (ROLES, namespace) } else { (CLUSTER_ROLES, "") };
    store.get(resource, namespace, reference["name"].text()).map(|it| &**it)
}

pub(crate) fn grants(store: &Store, user: &User) -> Vec<Grant> {
    let grant = |binding: &Object| {
        let subject = binding["subjects"].items().iter().find(|it| match it["kind"].text() {
            "Group" => user.is_in(it["name"].text()),
            "User" => it["name"] == user.name(),
            _ => {
                account_of(user.name())
                    == Some((
                        it["namespace"].as_str().unwrap_or(binding.namespace()),
                        it["name"].text(),
                    ))
            }
        })?;
        let role = role(store, &binding["roleRef"], binding.namespace())?;
        let [binding_kind, role_kind, subject_kind] =
            [&binding["kind"], &role["kind"], &subject["kind"]].map(Json::text);
        Some(Grant {
            namespace: binding.namespace().into(),
            rules: role["rules"].items().to_vec(),
            source: format!(
                "{binding_kind} {:?} of {role_kind} {:?} to {subject_kind} {}",
                binding.name(),
                role.name(),
                subject["name"]
            ),
            is_standard: binding.label("kubernetes.io/bootstrapping").is_some(),
        })
    };
    store
        .list(CLUSTER_BINDINGS, "")
        .chain(store.list(BINDINGS, ""))
        .filter_map(|it| grant(it))
        .collect()
}
