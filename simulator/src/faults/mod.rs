//! The kinds of fault, and the plan that a seed makes of them.

mod plan;

pub(crate) use self::plan::{Plan, Planned};

macro_rules! faults {
    ($($(#[doc = $doc:literal])+ $variant:ident $name:literal,)+) => {
        /// A kind of fault. Each seed chooses which kinds to use, how often, and where.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Fault {
            $($(#[doc = $doc])+ $variant,)+
            /// One that was added with [`Sim::fault`](crate::Sim::fault).
            Custom(&'static str),
        }

        impl Fault {
            /// Every built-in kind.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// Its name in scenario files and reports.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                    Self::Custom(name) => name,
                }
            }
        }
    };
}

faults! {
    /// A process dies at any moment, and another starts within ten seconds.
    Crash "crash",
    /// A process dies just before a write.
    CrashBeforeWrite "crash-before-write",
    /// A process dies after a write, before it sees the reply.
    CrashAfterWrite "crash-after-write",
    /// A process dies, and its last write lands later, perhaps after its successor's.
    LateWrite "late-write",
    /// A write lands, and the connection breaks before the reply.
    LostReply "lost-reply",
    /// A write gets 409.
    Conflict "conflict",
    /// A few requests get 429.
    Throttling "throttling",
    /// A few requests get 500.
    ServerError "server-error",
    /// A write hangs and then gets 504. It may have landed.
    Timeout "timeout",
    /// For a while requests are slow, and overtake each other.
    Latency "latency",
    /// Watches fall behind, and then catch up.
    DelayedWatch "delayed-watch",
    /// Watches end.
    DroppedWatch "dropped-watch",
    /// Watches end and history is forgotten, so that resuming gets 410.
    Compaction "compaction",
    /// Watches go silent and then must list again, never seeing the states in between.
    MissedStates "missed-states",
    /// A process restarts onto an API server whose cache lags. Only reads that accept any
    /// version can see the past, but every watch is late.
    StaleRestart "stale-restart",
    /// A process cannot reach the API server for a while.
    Partition "partition",
    /// A process freezes for up to two minutes as it sends a write, which lands when it wakes.
    Pause "pause",
    /// A process's wall clock jumps by up to ten minutes.
    ClockSkew "clock-skew",
    /// A node loses power and comes back.
    NodeReboot "node-reboot",
    /// A node joins.
    NodeJoin "node-join",
    /// The last node is removed.
    NodeRemoval "node-removal",
    /// A kubelet stops for a while, and its containers run on.
    DeadKubelet "dead-kubelet",
    /// A step is taken back half-way; see [`Step::undone_by`](crate::Step::undone_by).
    Revert "revert",
}

impl Fault {
    pub(crate) fn strikes_a_write(self) -> bool {
        use Fault::*;
        matches!(
            self,
            CrashBeforeWrite
                | CrashAfterWrite
                | LateWrite
                | LostReply
                | Conflict
                | Throttling
                | ServerError
                | Timeout
                | Pause
        )
    }

    pub(crate) fn strikes_a_node(self) -> bool {
        matches!(self, Self::NodeReboot | Self::NodeJoin | Self::NodeRemoval | Self::DeadKubelet)
    }

    /// Whether the cluster should end up different for it, so that the reference run needs it too.
    pub(crate) fn changes_the_goal(self) -> bool {
        matches!(self, Self::NodeJoin | Self::NodeRemoval | Self::Revert)
    }
}
