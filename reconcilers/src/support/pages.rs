//! Reading a whole collection from the server, without holding it in memory.

use std::fmt::Debug;

use kube::{Api, Client, api::ListParams};
use reconvoy::Kind;
use serde::de::DeserializeOwned;

/// The field selector for pods that run, or will.
pub(crate) const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// What `pick` makes of the objects with these fields, up to `most` of them.
pub(crate) async fn collect<K: DeserializeOwned + Clone + Debug, T>(
    api: Api<K>,
    fields: &str,
    most: usize,
    mut pick: impl FnMut(K) -> Option<T>,
) -> kube::Result<Vec<T>> {
    let (mut page, mut picked) = (ListParams::default().fields(fields).limit(250), Vec::new());
    loop {
        let listed = api.list(&page).await?;
        picked.extend(listed.items.into_iter().filter_map(&mut pick).take(most - picked.len()));
        page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() || picked.len() == most {
            return Ok(picked);
        }
    }
}

/// The same, in every namespace and without a limit.
pub(crate) async fn all<K: Kind + Clone + Debug, T>(
    client: &Client,
    fields: &str,
    pick: impl FnMut(K) -> Option<T>,
) -> kube::Result<Vec<T>> {
    collect(Api::all(client.clone()), fields, usize::MAX, pick).await
}
