//! Why a command ends early, which decides its exit status.

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{0}")]
    Input(String),
    #[error("{0}")]
    Runtime(String),
}

impl Failure {
    pub(crate) fn runtime(error: impl ToString) -> Self {
        Self::Runtime(error.to_string())
    }
}

impl From<reconvoy::Error> for Failure {
    fn from(error: reconvoy::Error) -> Self {
        Self::runtime(error)
    }
}
