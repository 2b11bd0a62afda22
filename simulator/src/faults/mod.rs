//! The kinds of fault, what they are tied to, and the plan that a seed makes of them.

mod cue;
mod draw;
mod file;
mod plan;
mod plots;
mod survey;

pub use self::file::FaultPlan;
pub(crate) use self::{
    cue::{Beat, Countdown, Cue, Cues, Sort},
    draw::{Drawn, Shot},
    plan::{Plan, Planned},
    survey::Survey,
};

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
    /// A process dies, and its last write lands up to ten minutes later, after its successor's.
    LateWrite "late-write",
    /// A write lands, and the connection breaks before the reply.
    LostReply "lost-reply",
    /// A write gets 409.
    Conflict "conflict",
    /// A few requests get 429.
    Throttling "throttling",
    /// A few requests get 500.
    ServerError "server-error",
    /// A write hangs and then gets 504. It lands at once, never, or up to ten minutes later.
    Timeout "timeout",
    /// For a while requests are slow, and overtake each other.
    Latency "latency",
    /// Watches fall behind, and then catch up.
    DelayedWatch "delayed-watch",
    /// For minutes, every process hears of one resource up to half a minute late.
    LaggingWatch "lagging-watch",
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
    /// For a while about half of the calls to webhooks fail, or all of them.
    FailingWebhook "failing-webhook",
    /// For a while calls to webhooks are slow, and some outlast their timeout.
    SlowWebhook "slow-webhook",
    /// A process's wall clock jumps by up to ten minutes.
    ClockSkew "clock-skew",
    /// From then on each process has a clock of its own: up to ten minutes off, and a tenth fast or slow.
    UnequalClocks "unequal-clocks",
    /// etcd is restored from a backup, with or without raising its revision. Most controllers need
    /// a restart after that, so it is off unless [asked for](crate::Sim::also_faults).
    EtcdRestore "etcd-restore",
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
    /// The next step does not wait for its condition. It is off unless [asked for](crate::Sim::also_faults).
    EarlyStep "early-step",
}

impl Fault {
    /// The name of the node that [`Self::NodeJoin`] adds.
    pub const JOINER: &str = "node-new";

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

    /// Whether it can be placed at this sort of beat.
    pub(crate) fn fits(self, sort: Sort) -> bool {
        match sort {
            Sort::Request => true,
            Sort::Effect
                if matches!(self, Self::CrashBeforeWrite | Self::CrashAfterWrite | Self::Pause) =>
            {
                true
            }
            _ => !self.strikes_a_write(),
        }
    }

    /// Whether it can leave a standby in charge.
    pub(crate) fn deposes(self) -> bool {
        use Fault::*;
        matches!(self, Crash | CrashBeforeWrite | CrashAfterWrite | LateWrite | Pause | Partition)
    }

    /// Whether it keeps a process from hearing of one resource.
    pub(crate) fn blinds(self) -> bool {
        matches!(self, Self::DelayedWatch | Self::LaggingWatch | Self::MissedStates)
    }

    /// Whether it stops one process's watch outright.
    pub(crate) fn stalls_a_watch(self) -> bool {
        matches!(self, Self::DelayedWatch | Self::MissedStates)
    }

    pub(crate) fn holds_up_a_write(self) -> bool {
        matches!(self, Self::LateWrite | Self::Timeout | Self::Pause)
    }

    pub(crate) fn strikes_webhooks(self) -> bool {
        matches!(self, Self::FailingWebhook | Self::SlowWebhook)
    }

    pub(crate) fn strikes_a_node(self) -> bool {
        matches!(self, Self::NodeReboot | Self::NodeJoin | Self::NodeRemoval | Self::DeadKubelet)
    }

    pub(crate) fn strikes_once(self) -> bool {
        self.changes_the_goal() || matches!(self, Self::UnequalClocks | Self::EtcdRestore)
    }

    /// Whether the cluster should end up different for it, so that the reference run needs it too.
    pub(crate) fn changes_the_goal(self) -> bool {
        matches!(self, Self::NodeJoin | Self::NodeRemoval | Self::Revert)
    }

    /// Those of them that change the goal, in the order in which a reference run has them.
    pub(crate) fn changes_of_goal(faults: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut changes: Vec<_> = faults.filter(|it| it.changes_the_goal()).collect();
        changes.sort();
        changes
    }
}
