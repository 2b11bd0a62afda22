//! The form of all that the injector stores: JSON with a version.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub(crate) enum Unreadable {
    /// No release wrote it like this, so it says nothing and may be replaced.
    Damaged,
    Newer,
}

pub(crate) fn read<T: DeserializeOwned>(text: &str) -> Result<T, Unreadable> {
    match serde_json::from_str(text) {
        Ok(Versioned { version: VERSION, content }) => Ok(content),
        _ => match serde_json::from_str::<Versioned<()>>(text) {
            Ok(it) if it.version > VERSION => Err(Unreadable::Newer),
            _ => Err(Unreadable::Damaged),
        },
    }
}

pub(crate) fn write(content: &impl Serialize) -> String {
    serde_json::to_string(&Versioned { version: VERSION, content }).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::{Unreadable::*, *};
    use crate::proxy_env::model::{offer::Offer, record::Record};

    /// A pin as it is stored, which every later release must open.
    #[test]
    fn a_stored_pin_opens_whole() {
        let pin = r#"{"version":1,"containers":["app"],"proxies":[{"url":"http://a:1"},{"url":"http://b:2","hasLogin":true}],"noProxy":".svc","upperCaseOnly":true,"login":"proxy-login-1","bundle":"proxy-ca-2","localNamesBut":["nodes"]}"#;
        assert_eq!(write(&read::<Offer>(pin).unwrap()), pin);
    }

    #[rstest]
    #[case(r#"{"version":1,"containers":{"app":{"NO_PROXY":"0a1b2c3d"}}}"#, None)]
    #[case(r#"{"version":2,"containers":[]}"#, Some(Newer))]
    #[case(r#"{"version":1,"containers":[]}"#, Some(Damaged))]
    #[case(r#"{"version":2,"cont"#, Some(Damaged))]
    #[case("", Some(Damaged))]
    fn only_a_higher_version_is_taken_for_a_newer_release(
        #[case] text: &str,
        #[case] why: Option<Unreadable>,
    ) {
        assert_eq!(read::<Record>(text).err(), why);
    }
}
