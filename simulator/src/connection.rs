//! A connection to the simulated API server: a plain `tower` service over `http` types.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response, request::Parts};
use http_body::Frame;
use http_body_util::BodyExt;
use tower::BoxError;

use crate::{api::MAX_BODY_BYTES, feed};

pub(crate) type Reply = BoxFuture<'static, io::Result<Response<Body>>>;

/// A connection to the simulated API server, from which any version of kube can make a client:
/// `kube::Client::new(connection, "default")`.
#[derive(Clone)]
pub struct Connection(Arc<dyn Fn(Parts, Bytes) -> Reply + Send + Sync>);

impl Connection {
    pub(crate) fn new(carry: impl Fn(Parts, Bytes) -> Reply + Send + Sync + 'static) -> Self {
        Self(Arc::new(carry))
    }
}

impl<B> tower::Service<Request<B>> for Connection
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = io::Error;
    type Future = Reply;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Reply {
        let carry = self.0.clone();
        Box::pin(async move {
            let (head, body) = request.into_parts();
            let mut body = std::pin::pin!(body.map_err(|error| io::Error::other(error.into())));
            let mut bytes = Vec::new();
            // The rest of an oversized body is read and dropped, so that its sender gets the 413.
            while let Some(frame) = body.frame().await {
                if let (Some(data), true) = (frame?.data_ref(), bytes.len() <= MAX_BODY_BYTES) {
                    bytes.extend_from_slice(data);
                }
            }
            carry(head, bytes.into()).await
        })
    }
}

/// The body of a reply: whole, or the lines of a watch as they come.
pub struct Body {
    whole: Option<Bytes>,
    lines: Option<feed::Reader>,
}

impl Body {
    pub(crate) fn whole(bytes: Bytes) -> Self {
        Self { whole: Some(bytes), lines: None }
    }

    pub(crate) fn stream(lines: feed::Reader) -> Self {
        Self { whole: None, lines: Some(lines) }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, io::Error>>> {
        let next = match &mut self.lines {
            Some(lines) => lines.poll_next(context),
            None => Poll::Ready(self.whole.take().map(Ok)),
        };
        next.map(|bytes| bytes.map(|bytes| bytes.map(Frame::data)))
    }

    fn size_hint(&self) -> http_body::SizeHint {
        let exact = |bytes: &Bytes| http_body::SizeHint::with_exact(bytes.len() as u64);
        self.whole.as_ref().map(exact).unwrap_or_default()
    }
}
