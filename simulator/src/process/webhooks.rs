//! A process's end of the calls to its webhooks.

use std::{fmt::Display, sync::PoisonError};

use tokio::sync::mpsc;

use super::{Message, Port, Process};
use crate::api::calls::Call;

impl Port {
    pub(crate) fn listener(&self, call: &Call) -> Option<mpsc::UnboundedSender<Call>> {
        let listeners = self.listeners.lock().unwrap_or_else(PoisonError::into_inner);
        listeners.get(&call.url.port_or_known_default()?).cloned()
    }
}

impl Process {
    /// Answers the API server's calls to this port for as long as the process lives. The port is that of a
    /// configuration's URL on loopback, or the target port of its Service. `answer` gets the path and
    /// the body of a request, and gives the body of the response. There is no TLS.
    pub fn serve_webhooks<F, E: Display>(
        &self,
        port: u16,
        answer: impl Fn(&str, &[u8]) -> F + Send + 'static,
    ) where
        F: Future<Output = Result<Vec<u8>, E>> + Send + 'static,
    {
        let ((listener, mut calls), driver) =
            (mpsc::unbounded_channel::<Call>(), self.port.clone());
        driver.listeners.lock().unwrap_or_else(PoisonError::into_inner).insert(port, listener);
        driver.send(Message::Serves);
        tokio::spawn(async move {
            while let Some(call) = calls.recv().await {
                let (body, driver) =
                    (answer(call.url.path(), call.review.to_string().as_bytes()), driver.clone());
                tokio::spawn(async move {
                    let body = body.await.map_err(|why| format!("it answered 500: {why}"));
                    let reply = body
                        .and_then(|it| serde_json::from_slice(&it).map_err(|why| why.to_string()));
                    driver.send(Message::Answer(call.into(), reply));
                });
            }
        });
    }
}
