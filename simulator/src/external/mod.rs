//! Running a program as it is, much as a kubelet runs a pod.

mod account;
mod group;
mod home;
mod isolation;
mod pod;

use std::{collections::BTreeMap, io, sync::Arc};

pub(crate) use self::isolation::Network;
use self::pod::Pod;
use crate::process::{
    Program,
    child::{Birth, Child, Launcher},
};

#[derive(Clone)]
pub(crate) struct External {
    /// The program and its arguments.
    pub(crate) command: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) folder: std::path::PathBuf,
    pub(crate) network: Network,
}

impl Launcher for External {
    fn launch(&self, birth: Birth) -> io::Result<Box<dyn Child>> {
        Ok(Box::new(Pod::start(self.clone(), birth)?))
    }
}

impl From<External> for Program {
    fn from(external: External) -> Self {
        Self::External(Arc::new(external))
    }
}
