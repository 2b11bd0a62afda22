//! What a pass can do in the cluster. It has a handle only if that was declared as one of its inputs,
//! so the watches and the rights of a graph follow from its declarations.

mod access;
mod children;
mod creates;
mod deletes;
mod edits;
mod item;
mod stored;
mod watched;

pub(crate) use self::children::prune;
pub use self::{
    access::Access,
    children::Children,
    creates::{Applies, Creates, Creation},
    deletes::Deletes,
    edits::{Edit, Editable, Edits},
    item::{Item, Turn},
    stored::Stored,
    watched::Watched,
};
