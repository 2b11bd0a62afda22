//! CEL, for the rules of CRDs, admission policies and the conditions of webhooks.

#[cfg(not(feature = "cel"))]
mod absent;
#[cfg(feature = "cel")]
mod checker;
#[cfg(feature = "cel")]
mod program;
pub(crate) mod rules;
#[cfg(feature = "cel")]
mod scope;
#[cfg(feature = "cel")]
mod types;

#[cfg(not(feature = "cel"))]
pub(crate) use self::absent::{Scope, examine, occurrences};
#[cfg(feature = "cel")]
pub(crate) use self::{checker::examine, scope::Scope, types::occurrences};
use super::{schema::Schema, validation::Place};

/// Why an expression cannot be used.
#[derive(Clone)]
#[cfg_attr(not(feature = "cel"), expect(dead_code, reason = "nothing is compiled"))]
pub(crate) enum Flaw {
    Invalid(String),
    /// The real server would take it.
    NotModelled(String),
}

/// What an expression has to yield.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Yields {
    Bool,
    Text,
    Anything,
}

/// A name that an expression may use, and its type.
#[cfg_attr(not(feature = "cel"), expect(dead_code, reason = "nothing is compiled"))]
pub(crate) struct Declared<'a> {
    pub(crate) name: &'a str,
    pub(crate) schema: Option<&'a Schema>,
}

pub(crate) struct Examined {
    /// No more than the real server's estimate of its worst case.
    pub(crate) cost: u64,
    pub(crate) reads_old_self: bool,
}

impl Place<'_> {
    /// Checks the expression here, if there is one.
    pub(crate) fn is_cel(&self, names: &[Declared], yields: Yields) -> Option<Examined> {
        match examine(self.as_str()?, names, yields) {
            Ok(examined) => return Some(examined),
            Err(Flaw::Invalid(why)) => self.invalid(&format!("compilation failed: {why}")),
            Err(Flaw::NotModelled(what)) => self.not_modelled(&what),
        }
        None
    }
}

/// Names whose types are not known beforehand.
pub(crate) fn untyped<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<Declared<'a>> {
    names.into_iter().map(|name| Declared { name, schema: None }).collect()
}
