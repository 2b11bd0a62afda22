//! One manager's fields. Most writes leave them as they are, so versions share them and their JSON.

use std::{
    ops::Deref,
    sync::{Arc, OnceLock},
};

use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use super::set::FieldSet;

#[derive(Clone, Debug, Default)]
pub(crate) struct Owned(Arc<(FieldSet, OnceLock<Option<Box<RawValue>>>)>);

impl Owned {
    pub(super) fn acquire(&mut self, fields: &FieldSet) {
        if !self.covers(fields) {
            self.edit().add(fields);
        }
    }

    pub(super) fn release(&mut self, fields: &FieldSet) {
        if self.overlaps(fields) {
            self.edit().subtract(fields);
        }
    }

    fn edit(&mut self) -> &mut FieldSet {
        let (set, encoded) = Arc::make_mut(&mut self.0);
        encoded.take();
        set
    }
}

impl From<FieldSet> for Owned {
    fn from(set: FieldSet) -> Self {
        Self(Arc::new((set, OnceLock::new())))
    }
}

impl Deref for Owned {
    type Target = FieldSet;

    fn deref(&self) -> &FieldSet {
        &self.0.0
    }
}

impl PartialEq for Owned {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || **self == **other
    }
}

impl Serialize for Owned {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.1.get_or_init(|| to_raw_value(&**self).ok()).serialize(serializer)
    }
}
