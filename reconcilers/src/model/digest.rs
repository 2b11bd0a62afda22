//! Short names for long texts.

/// Sixteen hex digits that stand for a text in stored objects, and so must never change.
pub(crate) fn digest(text: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()))
}
