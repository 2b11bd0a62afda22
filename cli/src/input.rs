//! Reading the files that commands are given.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read},
    path::Path,
};

use reconvoy_reconcilers::{ClusterNetwork, config};

use crate::Failure;

/// An API server takes no larger request.
const MAX_BYTES: u64 = 3 * 1024 * 1024;

pub(crate) fn refused(file: &Path, problems: impl IntoIterator<Item: Display>) -> Failure {
    Failure::Input(
        problems.into_iter().map(|problem| format!("{}: {problem}\n", file.display())).collect(),
    )
}

/// A file's text, or for `-` that of standard input.
pub(crate) fn text(file: &Path) -> Result<String, Failure> {
    let read = || {
        let source: Box<dyn Read> = if file.as_os_str() == "-" {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(file)?)
        };
        let mut bytes = Vec::new();
        if source.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
            return Err(io::Error::other("the limit is 3 MiB"));
        }
        String::from_utf8(bytes)
            .map_err(|_| io::Error::other("this is not UTF-8; save it in that encoding"))
    };
    read().map_err(|error| refused(file, [error]))
}

/// A valid `ClusterNetwork`, and the state that it leads to.
pub(crate) fn network(file: &Path) -> Result<(ClusterNetwork, config::EndState), Failure> {
    let network = config::parse(&text(file)?).map_err(|error| refused(file, [error]))?;
    let end = config::check(&network).map_err(|error| refused(file, error.to_string().lines()))?;
    Ok((network, end))
}
