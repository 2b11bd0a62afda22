//! The files and programs outside a scenario that it may name.

use std::path::PathBuf;

use super::{file, names::names_an_object};
use crate::{api::http::parse_documents, process::Program, yaml};

#[derive(Default)]
pub(crate) struct Surroundings {
    /// What paths are relative to.
    pub(crate) folder: PathBuf,
    /// Without one no command is run, so that `sim run` is safe on any file.
    #[cfg(feature = "external")]
    pub(crate) network: Option<crate::external::Network>,
}

impl Surroundings {
    /// The text of a file of manifests.
    pub(crate) fn manifests(&self, name: &str) -> Result<String, String> {
        let text =
            yaml::read(&self.folder.join(name)).map_err(|error| format!("{name}: {error}"))?;
        let objects =
            yaml::objects(parse_documents(&text).map_err(|error| format!("{name}: {error}"))?);
        match objects.iter().position(|it| !names_an_object(it)) {
            Some(index) => Err(format!(
                "{name}: object {} needs an apiVersion, a kind and a metadata.name",
                index + 1
            )),
            None if objects.is_empty() => Err(format!("{name}: there is no object in this file")),
            None => Ok(text),
        }
    }

    #[cfg(feature = "external")]
    pub(super) fn program(
        &self,
        file::Program { command, env }: &file::Program,
    ) -> Result<Program, String> {
        let network =
            self.network.ok_or("this scenario starts programs, which only `sim test` does")?;
        if command.is_empty() {
            return Err("the command is empty; write it as in [./operator, --verbose]".into());
        }
        let folder = PathBuf::from(".").join(&self.folder);
        Ok(crate::external::External {
            command: command.clone(),
            env: env.clone(),
            folder,
            network,
        }
        .into())
    }

    #[cfg(not(feature = "external"))]
    pub(super) fn program(&self, _: &file::Program) -> Result<Program, String> {
        Err("this scenario starts programs, which only `reconvoy sim test` does".into())
    }
}
