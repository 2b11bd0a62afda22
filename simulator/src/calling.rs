//! Calling a webhook, over HTTPS on loopback.

use std::error::Error;

use serde_json::Value;

use crate::api::calls::{Call, Reply};

pub(crate) async fn make(call: &Call) -> Reply {
    let outcome = tokio::time::timeout(call.timeout, post(call)).await;
    let outcome = outcome.map_err(|_| "context deadline exceeded".to_owned()).and_then(|it| {
        it.map_err(|error| {
            let cause =
                std::iter::successors(Some(&*error as &dyn Error), |it| (*it).source()).last();
            cause.map(ToString::to_string).unwrap_or_default()
        })
    });
    outcome.map_err(|why| format!("failed to call webhook: Post \"{}\": {why}", call.url))
}

async fn post(call: &Call) -> Result<Value, Box<dyn Error + Send + Sync>> {
    let mut config = kube::Config::new(call.url.origin().ascii_serialization().parse()?);
    let authorities: Vec<_> =
        pem::parse_many(&call.authorities)?.into_iter().map(pem::Pem::into_contents).collect();
    // With no bundle nothing is trusted. No public authority signs for loopback.
    config.root_cert = Some(authorities);
    config.tls_server_name = Some(call.server_name.clone());
    let request =
        http::Request::post(format!("{}?timeout={}s", call.url.path(), call.timeout.as_secs()))
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(call.review.to_string().into_bytes().into())?;
    let response = kube::Client::try_from(config)?.send(request).await?;
    if !response.status().is_success() {
        return Err(format!("it answered {}", response.status()).into());
    }
    Ok(serde_json::from_slice(&response.into_body().collect_bytes().await?)?)
}
