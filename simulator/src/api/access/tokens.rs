//! The tokens of ServiceAccounts. They have the shape of real ones, and prove nothing: whoever can
//! reach this server may act as anyone.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use crate::{
    api::{ApiServer, object::Object, user::User},
    json::Json,
};

pub(crate) const AUDIENCE: &str = "https://kubernetes.default.svc";
const SIGNATURE: &str = "c2ltdWxhdGVk";

pub(crate) fn issue(account: &Object, audiences: &Value, expires: jiff::Timestamp) -> String {
    let claims = json!({
        "iss": AUDIENCE, "aud": audiences, "exp": expires.as_second(),
        "sub": User::service_account(account.namespace(), account.name()).name(),
        "kubernetes.io": {"namespace": account.namespace(), "serviceaccount": {"name": account.name(), "uid": account.uid()}},
    });
    let [header, claims] =
        [json!({"alg": "none"}), claims].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string()));
    format!("{header}.{claims}.{SIGNATURE}")
}

/// What a token says, if this server issued it.
pub(crate) fn claims(token: &str) -> Option<Value> {
    let (_, claims) = token.strip_suffix(SIGNATURE)?.strip_suffix('.')?.split_once('.')?;
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()
}

impl ApiServer {
    /// Whom a token stands for, while it lasts and its account exists.
    pub(crate) fn bearer(&self, claims: &Value, audiences: &[Value]) -> Option<User> {
        let (namespace, named) = (
            claims["kubernetes.io"]["namespace"].text(),
            &claims["kubernetes.io"]["serviceaccount"],
        );
        let account = self.store.get("serviceaccounts", namespace, named["name"].text())?;
        let is_good = named["uid"] == account.uid()
            && self.wall_time().as_second() < claims["exp"].int()
            && audiences.iter().any(|it| claims["aud"].lists(it.text()));
        let mut info = User::service_account(namespace, account.name()).to_json();
        info.set("uid", account.uid());
        is_good.then(|| User::from_json(&info))
    }
}
