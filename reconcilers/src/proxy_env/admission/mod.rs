//! Injection at admission.
//!
//! One webhook pins the offer to a workload's pod template whenever that changes anyway, and another
//! turns the pin into entries as each pod is created. Neither writes: the leader makes the copies.

mod hooks;
mod leader;

pub(super) use self::{
    hooks::{expand, webhooks},
    leader::add_to,
};
