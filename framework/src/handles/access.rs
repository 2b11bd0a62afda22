//! A plain client, for what no other handle covers.

use futures::FutureExt;
use kube::{Client, client::Body};

use crate::{Context, Effect, Error, Input, Result, Rights, context::commit::Action, input::Needs};

/// Requests that the other handles do not make: a list that is not worth a watch, a subresource, or
/// work outside the cluster. Its reads are not tracked, so no commit checks them.
pub struct Access(Context);

impl Access {
    /// Declares the rights that those requests need.
    pub fn declare(rights: Rights) -> Input<Self> {
        Input::new(Needs { rights, ..Needs::of_state() }, |context| Self(context.clone()))
    }

    /// A client that only reads.
    pub fn client(&self) -> Client {
        self.guarded(|_| Err(Error::msg("this client only reads; write within Access::effect")))
    }

    /// Work to [commit](Context::commit), with a client that writes while this process leads.
    pub fn effect<'a, F>(&self, work: impl FnOnce(Client) -> F + Send + 'a) -> Effect<'a>
    where
        F: Future<Output = Result<()>> + Send + 'a,
    {
        let client = self.guarded(|context| context.0.fence.check());
        Effect(Ok(Action::Unguarded(async move { work(client).await }.boxed())))
    }

    fn guarded(&self, may_write: fn(&Context) -> Result<()>) -> Client {
        let (context, namespace) = (self.0.clone(), self.0.0.env.client.default_namespace());
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let (client, is_read) =
                (context.0.env.client.clone(), request.method() == http::Method::GET);
            let verdict = if is_read { Ok(()) } else { may_write(&context) };
            async move {
                verdict?;
                Ok::<_, tower::BoxError>(client.send(request).await?)
            }
        });
        Client::new(service, namespace)
    }
}
