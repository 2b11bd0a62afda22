//! The Secret with the signing keys.

use k8s_openapi::{ByteString, api::core::v1::Secret};
use reconvoy::{Context, Creates, Error, Key, Result, Source, Watched};

use crate::{
    api::names::SYSTEM,
    node_config::{KEY_SECRET, SigningKey},
    support::references::{Content, decode},
};

inputs! {
    pub(super) struct Keys() {
        secret: Watched<Content> =
            Watched::on_demand(Source::<Secret>::all().only(Key::new(SYSTEM, KEY_SECRET)).decoded_as()),
        creates: Creates<Secret> = Creates::declare(Source::all().namespace(SYSTEM)),
    }
}

impl Keys {
    /// The first is generated; a lost one is not, since no node would trust another.
    pub(super) async fn get(
        &self,
        has_published: bool,
        context: &Context,
    ) -> Result<Vec<SigningKey>> {
        let key = Key::new(SYSTEM, KEY_SECRET);
        let read = |(name, text): (&String, &String)| {
            let parsed = SigningKey::from_pem(&decode(text).unwrap_or_default());
            parsed.map_err(|why| blocked!("Invalid", "the Secret {key}: {name} {why}").into())
        };
        match self.secret.get(&key).await?.filter(|it| !it.data.is_empty()) {
            Some(secret) => secret.data.iter().map(read).collect(),
            None if has_published => {
                let lack = "has no signing key, and nodes trust no other";
                block!("Missing", "the Secret {key} {lack}; restore it")
            }
            None => {
                let first = SigningKey::generate().map_err(Error::other)?;
                let entry = (format!("{}.pem", first.id()), ByteString(first.to_pem().into()));
                let secret = Secret { data: Some([entry].into()), ..Secret::default() };
                context.commit(self.creates.create(key, &secret)).await.map(|()| vec![first])
            }
        }
    }
}
