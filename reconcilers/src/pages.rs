//! Reading a whole collection from the server, without holding it in memory.

use std::fmt::Debug;

use kube::{Api, api::ListParams};
use serde::de::DeserializeOwned;

pub(crate) const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// What `pick` makes of the objects, up to `most` of them.
pub(crate) async fn collect<K: Clone + Debug + DeserializeOwned, T>(
    api: &Api<K>,
    params: ListParams,
    most: usize,
    mut pick: impl FnMut(K) -> Option<T>,
) -> kube::Result<Vec<T>> {
    let (mut page, mut picked) = (params.limit(250), Vec::new());
    loop {
        let listed = api.list(&page).await?;
        picked.extend(listed.items.into_iter().filter_map(&mut pick).take(most - picked.len()));
        page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() || picked.len() == most {
            return Ok(picked);
        }
    }
}
