//! Who is behind a request: the connection's user, a token's, or someone whom those impersonate.

use http::{HeaderName, header, request::Parts};
use serde_json::json;

use super::header_text;
use crate::{
    api::{
        ApiServer, Caller,
        access::{Ask, tokens},
        error::{ApiError, Result},
        user::{User, account_of},
    },
    json::Json,
};

const AUTHENTICATION: &str = "authentication.k8s.io";

impl ApiServer {
    pub(super) fn identify(&self, head: &Parts, caller: &mut Caller) -> Result<()> {
        // A token that this server did not issue is left over from some kubeconfig, and ignored.
        if let Some(claims) = header_text(head, header::AUTHORIZATION)
            .strip_prefix("Bearer ")
            .and_then(tokens::claims)
        {
            let user = self.bearer(&claims, &[tokens::AUDIENCE.into()]);
            caller.user = user.ok_or_else(|| ApiError::new(401, "Unauthorized", "Unauthorized"))?;
        }
        if head.headers.keys().any(|it| it.as_str().starts_with("impersonate-")) {
            caller.user = self.impersonated(head, caller)?;
            caller.is_impersonating = true;
        }
        Ok(())
    }

    fn impersonated(&self, head: &Parts, caller: &Caller) -> Result<User> {
        let may = |group, resource: &str, namespace, name| {
            self.authorize(caller, &Ask { verb: "impersonate", group, resource, namespace, name })
        };
        let all = |name: &str| {
            head.headers
                .get_all(name)
                .into_iter()
                .filter_map(|it| it.to_str().ok())
                .collect::<Vec<_>>()
        };
        let (name, groups) = (
            header_text(head, HeaderName::from_static("impersonate-user")),
            all("impersonate-group"),
        );
        let user = match account_of(name) {
            _ if name.is_empty() => {
                return Err(ApiError::internal(
                    "requested a group, uid or extra without impersonating a user",
                ));
            }
            Some((namespace, account)) => {
                may("", "serviceaccounts", namespace, account)?;
                if groups.is_empty() {
                    User::service_account(namespace, account)
                } else {
                    User::named(name, &groups)
                }
            }
            None => may("", "users", "", name).map(|()| User::named(name, &groups))?,
        };
        groups.iter().try_for_each(|group| may("", "groups", "", group))?;
        let mut info = user.to_json();
        for uid in all("impersonate-uid") {
            may(AUTHENTICATION, "uids", "", uid)?;
            info.set("uid", uid);
        }
        for (header, key) in head
            .headers
            .keys()
            .filter_map(|it| Some((it, it.as_str().strip_prefix("impersonate-extra-")?)))
        {
            let (key, values) = (
                percent_encoding::percent_decode_str(key).decode_utf8_lossy(),
                all(header.as_str()),
            );
            values.iter().try_for_each(|value| {
                may(AUTHENTICATION, &format!("userextras/{key}"), "", value)
            })?;
            info.field("extra").set(&key, json!(values));
        }
        Ok(User::from_json(&info))
    }
}
