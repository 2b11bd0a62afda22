//! The stopgap: a copy of the ClusterIP rules, for the time between one mode's rules and the next's.
//!
//! No drain moves a node's daemons, and a connection that begins without a rule hangs for minutes.

mod routes;
mod table;

use std::io;

use self::table::{FAMILIES, NAME};
use super::{rules, tools::Tools};

/// A second run finds no rules, and leaves the first one's copy.
pub(super) async fn raise(tools: &Tools) -> io::Result<()> {
    let routes = routes::read(tools).await?;
    for script in FAMILIES.iter().filter_map(|it| table::script(it, &routes)) {
        tools.run("nft", &["-f", "-"], &script).await?;
    }
    Ok(())
}

/// Lets the next mode go first, even if that is IPVS. Call it once the old mode's rules are gone.
pub(super) async fn give_way(tools: &Tools) -> io::Result<()> {
    for family in rules::families_with(tools, NAME).await? {
        tools.run("nft", &["-f", "-"], &table::giving_way(family)).await?;
    }
    Ok(())
}

pub(super) async fn lift(tools: &Tools) -> io::Result<()> {
    rules::delete_table(tools, NAME).await
}
