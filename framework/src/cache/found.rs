//! An object as it was read, and where it is.

use std::{fmt, ops::Deref, sync::Arc};

use kube::{Resource, api::ApiResource};

use super::raw::{Raw, Version};
use crate::{Error, ErrorKind, Key, Result};

/// An object, or its projection, and the version at which it was read. Writes that take a `Found`
/// are guarded by that version.
pub struct Found<T> {
    pub(crate) identity: Identity,
    pub(crate) value: Arc<T>,
}

#[derive(Clone)]
pub(crate) struct Identity {
    pub(crate) address: Address,
    pub(crate) uid: Arc<str>,
    pub(crate) version: Version,
}

impl<T> Found<T> {
    /// The object's key.
    pub fn key(&self) -> &Key {
        &self.identity.address.key
    }

    /// The object's UID.
    pub fn uid(&self) -> &str {
        &self.identity.uid
    }
}

impl<T> Deref for Found<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Clone for Found<T> {
    fn clone(&self) -> Self {
        Self { identity: self.identity.clone(), value: self.value.clone() }
    }
}

/// Where an object is.
#[derive(Clone, PartialEq)]
pub(crate) struct Address {
    pub(crate) resource: Arc<ApiResource>,
    pub(crate) key: Key,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.resource.kind, self.key)
    }
}

impl Address {
    pub(crate) fn collection(&self) -> String {
        Raw::url_path(&self.resource, self.key.namespace())
    }

    pub(crate) fn path(&self) -> Result<String> {
        let is_segment =
            |it: &str| !matches!(it, "" | "." | "..") && !it.contains(['/', '?', '#', '%']);
        if !is_segment(self.key.name()) || !self.key.namespace().is_none_or(is_segment) {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("{self} does not have a valid name"),
            ));
        }
        Ok(format!("{}/{}", self.collection(), self.key.name()))
    }
}
