//! Admission webhooks: functions that the API server asks before it stores an object.

mod hook;
mod manifests;
mod rebase;
mod review;
mod set;
#[cfg(feature = "webhooks")]
mod tls;

pub use self::{hook::Webhook, review::Review, set::Webhooks};
