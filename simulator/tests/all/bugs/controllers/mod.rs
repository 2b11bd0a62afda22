//! Eight bugs of public operators, each as a small controller, faulty and fixed. They know nothing of
//! the simulator, and `benchmarks/run bugs` runs them as programs of their own.

mod members;
mod pass;
mod storage;
mod updates;

use self::pass::{Pass, control};
pub(crate) use self::{pass::Db, storage::stateful_set};

/// `seed` decides the order of its listings.
pub(crate) async fn run(bug: &str, fixed: bool, client: kube::Client, seed: u64) {
    control(client, seed, fixed, async |pass| reconcile(bug, pass).await).await;
}

async fn reconcile(bug: &str, pass: &Pass) -> kube::Result<()> {
    let live = async || pass.live("Db", "db").await;
    match bug {
        "interrupted-resize" => storage::resize(pass, live().await?.as_ref(), pass.fixed).await,
        "stale-spec" if pass.fixed => storage::resize(pass, live().await?.as_ref(), true).await,
        "stale-spec" => storage::resize(pass, pass.cached("Db", "db"), true).await,
        "stale-namesake" => storage::clean_up_by_name(pass).await,
        "missed-termination" => storage::free_volumes(pass).await,
        "reverted-scale-down" => members::scale(pass, true, pass.fixed).await,
        "unordered-listing" => members::scale(pass, pass.fixed, false).await,
        "interrupted-restart" => updates::reconfigure(pass).await,
        "blocked-correction" => updates::update_when_ready(pass).await,
        _ => panic!("there is no bug {bug:?}"),
    }
}
