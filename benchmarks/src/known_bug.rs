//! The known bugs of the simulator's tests as a program: `known-bug NAME`, which is fixed if `FIXED` is set.

#[expect(clippy::unwrap_used, unused_imports, reason = "it is the tests' code")]
#[path = "../../simulator/tests/all/bugs/controllers/mod.rs"]
mod controllers;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), kube::Error> {
    let (bug, fixed) =
        (std::env::args().nth(1).unwrap_or_default(), std::env::var_os("FIXED").is_some());
    controllers::run(&bug, fixed, kube::Client::try_default().await?, std::process::id().into())
        .await;
    Ok(())
}
