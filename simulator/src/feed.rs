//! The lines of a watch on their way to a client, who may not keep up.

use std::{
    collections::VecDeque,
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::Moment;

/// The real server's longest buffer for one watcher.
const MAX_UNREAD_LINES: usize = 1000;
/// Many changes can be made before any client has a chance to run.
const GRACE: Duration = Duration::from_secs(1);
const MAX_UNREAD_BYTES: usize = 16 << 20;

pub(crate) type Sink = UnboundedSender<io::Result<Bytes>>;

pub(crate) struct Feed {
    pub(crate) sink: Sink,
    sent: usize,
    read: Arc<AtomicUsize>,
    /// For each change that may be unread: its line's number, when that is due, and its length.
    unread: VecDeque<(usize, Moment, usize)>,
    unread_bytes: usize,
}

pub(crate) struct Reader {
    lines: UnboundedReceiver<io::Result<Bytes>>,
    read: Arc<AtomicUsize>,
}

pub(crate) fn open() -> (Feed, Reader) {
    let ((sink, lines), read) = (mpsc::unbounded_channel(), Arc::default());
    (
        Feed { sink, sent: 0, read: Arc::clone(&read), unread: VecDeque::new(), unread_bytes: 0 },
        Reader { lines, read },
    )
}

impl Feed {
    /// Counts a line that is put into the sink.
    pub(crate) fn note(&mut self, line: &Bytes, due: Moment) {
        self.unread.push_back((self.sent, due, line.len()));
        self.sent += 1;
        self.unread_bytes += line.len();
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.sent > 0
    }

    /// Lets the client take as long as it likes over the lines so far. A stream that ended in the
    /// middle of its first objects could not be resumed.
    pub(crate) fn excuse(&mut self) {
        self.unread.clear();
        self.unread_bytes = 0;
    }

    pub(crate) fn has_fallen_behind(&mut self, now: Moment) -> bool {
        let read = self.read.load(Ordering::Relaxed);
        while let Some((.., length)) = self.unread.pop_front_if(|it| it.0 < read) {
            self.unread_bytes -= length;
        }
        let is_overdue = |it: &(usize, Moment, usize)| now.since(it.1) > GRACE;
        self.unread_bytes > MAX_UNREAD_BYTES
            || self.unread.get(MAX_UNREAD_LINES).is_some_and(is_overdue)
    }
}

impl Reader {
    pub(crate) fn poll_next(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Bytes>>> {
        self.lines
            .poll_recv(context)
            .map(|line| line.inspect(|_| _ = self.read.fetch_add(1, Ordering::Relaxed)))
    }
}
