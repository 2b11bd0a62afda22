//! The writes that need more than their own verb: nobody may hand out what they do not have.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::rules::{self, Ask, BINDINGS, CLUSTER_BINDINGS, CLUSTER_ROLES, ROLES};
use crate::{
    api::{
        ApiServer, Caller, Target,
        error::{ApiError, Result},
    },
    json::Json,
};

static EVERYTHING: LazyLock<Value> =
    LazyLock::new(|| json!([{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}]));

impl ApiServer {
    pub(crate) fn check_escalation(
        &self,
        target: Target,
        body: &Value,
        old: Option<&Value>,
        caller: &Caller,
    ) -> Result<()> {
        let (user, Target { resource, namespace, .. }) = (&caller.user, target);
        if user.is_unlimited() {
            return Ok(());
        }
        let (group, reference) = (resource.group.as_str(), &body["roleRef"]);
        let (way_out, handed_out) = match &*resource.id {
            "certificatesigningrequests.certificates.k8s.io" => {
                return self.check_signer(target, body, old, caller);
            }
            _ if group != "rbac.authorization.k8s.io" => return Ok(()),
            _ if old.is_some_and(|old| changes_only_ownership(body, old)) => return Ok(()),
            ROLES | CLUSTER_ROLES => (
                Ask {
                    verb: "escalate",
                    group,
                    resource: &resource.plural,
                    namespace,
                    name: target.name,
                },
                if body["aggregationRule"].is_object() {
                    Some(&*EVERYTHING)
                } else {
                    Some(&body["rules"])
                },
            ),
            BINDINGS | CLUSTER_BINDINGS => {
                let resource = if reference["kind"] == "Role" { "roles" } else { "clusterroles" };
                let role = rules::role(&self.store, reference, namespace);
                (
                    Ask {
                        verb: "bind",
                        group,
                        resource,
                        namespace,
                        name: reference["name"].text(),
                    },
                    role.map(|it| &it["rules"]),
                )
            }
            _ => return Ok(()),
        };
        if self.exercises(user, &way_out) {
            return Ok(());
        }
        let handed_out = handed_out.ok_or_else(|| {
            let message = format!("{}.{group} {:?} not found", way_out.resource, way_out.name);
            self.refuse(caller, &[way_out], ApiError::new(404, "NotFound", message))
        })?;
        let wanted = handed_out.items().iter().flat_map(|rule| rules::expand(rule, namespace));
        let lacking: Vec<_> = wanted.filter(|ask| !self.exercises(user, ask)).collect();
        if lacking.is_empty() {
            return Ok(());
        }
        let listed: Vec<_> = (lacking.iter())
            .map(|it| {
                format!(
                    "{{APIGroups:[{:?}], Resources:[{:?}], Verbs:[{:?}]}}",
                    it.group, it.resource, it.verb
                )
            })
            .collect();
        let why = format!(
            "user {:?} is attempting to grant RBAC permissions not currently held:\n{}",
            user.name(),
            listed.join("\n")
        );
        Err(self.refuse(
            caller,
            &lacking,
            ApiError::forbidden(resource, body["metadata"]["name"].text(), &why),
        ))
    }

    fn check_signer(
        &self,
        target: Target,
        body: &Value,
        old: Option<&Value>,
        caller: &Caller,
    ) -> Result<()> {
        let verb = match target.subresource {
            "approval" => "approve",
            "status" if old.is_some_and(|old| old["status"] != body["status"]) => "sign",
            _ => return Ok(()),
        };
        let name = body["spec"]["signerName"].text();
        let ask =
            Ask { verb, group: &target.resource.group, resource: "signers", namespace: "", name };
        let whole_domain = format!("{}/*", name.split('/').next().unwrap_or_default());
        match self.exercises(&caller.user, &Ask { name: &whole_domain, ..ask }) {
            true => Ok(()),
            false => self.authorize(caller, &ask),
        }
    }
}

/// The garbage collector may do that much to any role.
fn changes_only_ownership(new: &Value, old: &Value) -> bool {
    let [new, old] = [new, old].map(|it| {
        let mut it = it.clone();
        it.field("metadata")
            .make_map()
            .retain(|field, _| field != "ownerReferences" && field != "finalizers");
        it
    });
    new == old
}
