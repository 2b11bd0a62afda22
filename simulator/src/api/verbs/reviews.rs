//! The resources that answer a question and store nothing: reviews, tokens and bindings.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::Draft;
use crate::{
    api::{
        ApiServer, Caller, Target,
        access::{Ask, rules, tokens},
        error::{ApiError, Result},
        object::Object,
        problems::Problems,
        user::User,
    },
    json::Json,
};

const LEAST_TOKEN_SECONDS: u64 = 600;

impl ApiServer {
    pub(super) fn review(
        &mut self,
        target: Target,
        mut draft: Draft,
        caller: &Caller,
    ) -> Result<Arc<Object>> {
        let (body, kind) = (&mut draft.body, target.resource.kind.as_str());
        self.validate(target, body, None, caller, Problems::default())?;
        let spec = &body["spec"];
        let status = match kind {
            "Binding" => {
                let (resource, name) = (&self.resource("pods")?, body["metadata"]["name"].text());
                self.bind(
                    Target { resource, name, subresource: "binding", ..target },
                    body,
                    caller,
                )?;
                Value::Null
            }
            "SelfSubjectReview" => json!({"userInfo": caller.user.to_json()}),
            "TokenReview" => self.review_token(spec)?,
            "SelfSubjectRulesReview" => {
                self.review_rules(&caller.user, spec["namespace"].text())?
            }
            "SelfSubjectAccessReview" => self.review_access(&caller.user, spec),
            _ => {
                let groups = spec["groups"].items();
                self.review_access(
                    &User::from_json(&json!({"username": spec["user"].text(), "groups": groups})),
                    spec,
                )
            }
        };
        body.set("status", status);
        Ok(Arc::new(Object::new(draft.body, draft.managers, 0)))
    }

    fn review_access(&self, user: &User, spec: &Value) -> Value {
        let about = spec.get("resourceAttributes").unwrap_or(&spec["nonResourceAttributes"]);
        let resource = format!(
            "{}{}/{}",
            about["path"].text(),
            about["resource"].text(),
            about["subresource"].text()
        );
        let [verb, group, namespace, name] =
            ["verb", "group", "namespace", "name"].map(|it| about[it].text());
        let reason = self.reason_to_allow(
            user,
            &Ask { verb, group, resource: resource.trim_end_matches('/'), namespace, name },
        );
        let mut status = json!({"allowed": reason.is_some()});
        status.set("reason", reason.filter(|it| !it.is_empty()));
        status
    }

    fn review_rules(&self, user: &User, namespace: &str) -> Result<Value> {
        if namespace.is_empty() {
            return Err(ApiError::bad_request("no namespace on request"));
        }
        let grants =
            rules::grants(&self.store, user).into_iter().filter(|it| it.applies_in(namespace));
        let (of_paths, of_resources): (Vec<_>, Vec<_>) =
            grants.flat_map(|it| it.rules).partition(|it| it["nonResourceURLs"].is_array());
        Ok(
            json!({"resourceRules": of_resources, "nonResourceRules": of_paths, "incomplete": false}),
        )
    }

    fn review_token(&self, spec: &Value) -> Result<Value> {
        let token = spec["token"].as_str().ok_or_else(|| {
            ApiError::bad_request("token is required for TokenReview in authentication")
        })?;
        let own = json!([tokens::AUDIENCE]);
        let audiences = spec.get("audiences").unwrap_or(&own);
        Ok(match tokens::claims(token).and_then(|it| self.bearer(&it, audiences.items())) {
            Some(user) => {
                json!({"authenticated": true, "user": user.to_json(), "audiences": audiences})
            }
            None => json!({"user": {}, "error": "invalid bearer token"}),
        })
    }

    pub(crate) fn issue_token(&self, target: Target, request: &Value) -> Result<Value> {
        let (account, mut spec) = (self.get(target)?, request["spec"].clone());
        if spec["audiences"].items().is_empty() {
            spec.set("audiences", json!([tokens::AUDIENCE]));
        }
        spec.fill("expirationSeconds", 3600);
        let seconds = spec["expirationSeconds"]
            .as_u64()
            .filter(|it| (LEAST_TOKEN_SECONDS..=1 << 32).contains(it));
        let mut problems = Problems::default();
        if seconds.is_none() {
            problems.invalid(
                "spec.expirationSeconds",
                &spec["expirationSeconds"],
                "may not specify a duration less than 10 minutes",
            );
        }
        problems.into_result("TokenRequest", target.name)?;
        let expires = self
            .wall_time()
            .saturating_add(Duration::from_secs(seconds.unwrap_or(0)))
            .unwrap_or(self.epoch);
        Ok(json!({
            "apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest",
            "metadata": {"name": account.name(), "namespace": account.namespace(), "creationTimestamp": self.timestamp()},
            "status": {"token": tokens::issue(&account, &spec["audiences"], expires), "expirationTimestamp": crate::time::rfc3339(expires)},
            "spec": spec,
        }))
    }
}
