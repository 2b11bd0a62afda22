use std::time::Duration;

use super::words::{Words, check, in_words, state};
use crate::model::*;

/// A node that has all the evidence for its state, but for what the words say.
fn seen<T>([stage, node, text]: [&str; 3], ask: impl Fn(&Seen) -> T) -> T {
    let (mut words, state) = (Words::of(text), state(node));
    let orders = words.orders(stage);
    let is_placed =
        !state.labels().excludes_kube_proxy && orders.course.stage.placement() != Placement::Parked;
    let proxy =
        [("proxy", (true, true)), ("proxy-down", (true, false)), ("no-proxy", (false, false))];
    let (present, serves) = words.pick(proxy).unwrap_or((is_placed, is_placed));
    let agent = if words.take("old-agent") { "old" } else { "new" };
    let outdated = words.pick([("outdated", "new"), ("old-is-outdated", "old")]);
    let facts = NodeFacts {
        ready: !words.take("not-ready"),
        selected: !words.take("unselected"),
        is_control_plane: words.take("control-plane"),
        workers_have_work: words.take("busy-workers"),
        has_just_booted: words.take("booted"),
        retry: words.take("retry"),
        failed_in: words.take("failed").then_some(1),
        agent: Some((agent.into(), !words.take("agent-down"))).filter(|_| !words.take("no-agent")),
        has_unfit_pod: words.take("unfit-pod"),
        outdated: outdated.into_iter().map(String::from).collect(),
        kubelet_due: words.take("kubelet-due").then(|| "due".into()),
        kube_proxy: KubeProxy {
            follows: !words.take("behind"),
            is_everywhere: words.take("everywhere"),
            present,
            serves,
            stray: words.pick([("stray", Stray::Restarted), ("rebooted", Stray::Rebooted)]),
            needs_sweeping: words.take("old-mode"),
            cleaned: !words.take("rules"),
            has_clean_up_pod: words.take("cleaner"),
        },
        drained: !words.take("undrained"),
        gate_objects: words.take("gate"),
        soaked: !words.take("unsoaked"),
        proven: !words.take("unproven"),
        is_failing: words.take("failing"),
        timed_out: words.take("overdue"),
    };
    words.end();
    ask(&Seen { orders: &orders, state: &state, facts })
}

#[track_caller]
fn steps(table: &str) {
    check(table, |case| {
        seen(case, |it| {
            let step = it.step();
            if let Step::Begin(next) | Step::Move(next) | Step::FallBack(next) = &step {
                let pair = (it.state.name(), next.name());
                assert!(
                    pair.0 == pair.1 || NodeState::TRANSITIONS.contains(&pair),
                    "{pair:?} is not in the table"
                );
            }
            in_words(step)
        })
    });
}

#[test]
fn a_node_at_rest_begins_what_its_stage_asks_for() {
    steps(
        "
        Proxy         | AtRest |                          | Rest
        Nodes         | AtRest |                          | Begin Draining AtRest
        Nodes         | AtRest | no-drain                 | Begin StartingKpr
        Nodes         | Kpr 0  |                          | Rest
        Nodes         | Kpr 0  | no-drain unselected      | Begin ReleasingPorts
        Nodes         | Kpr 0  | no-drain intrusion       | Begin Overlap
        Nodes         | Kpr 0  | no-drain stray           | Begin StartingKpr
        Unparking     | Kpr 0  | intrusion stray          | Rest
        NodesBack     | Kpr 0  | no-drain                 | Begin ReleasingPorts
        NodesBack     | Late   | no-drain                 | Begin StartingProxy
        DefaultFull   | AtRest | no-drain                 | Begin Overlap
        DefaultFull   | AtRest | no-drain on-host         | Begin StartingKpr
        DefaultFull   | AtRest | no-drain external        | Begin StartingKpr
        Replaced      | AtRest | no-drain on-host proxy   | Begin StartingKpr
        Replaced      | AtRest | on-host                  | Rest
        Replaced      | AtRest | proxy                    | Rest
        Replaced      | AtRest | on-host proxy behind     | Rest
        Replaced      | AtRest | on-host proxy unprepared | Rest
        Reconfiguring | AtRest |                          | Rest
        Reconfiguring | AtRest | no-drain old-mode        | Begin StartingKpr
        Proxy         | AtRest | outdated                 | Begin Restarting new AtRest
        NodesBack     | Late   | outdated                 | Begin StartingProxy
        Proxy         | AtRest | kubelet-due              | Begin Configuring due AtRest
        # Pinning and unpinning need no slot.
        Tidying       | Kpr 0  |                          | Move AtRest
        Pinning       | AtRest | intrusion                | Move Kpr 0
        Pinning       | AtRest | unprepared               | Rest
        BackToOverlap | AtRest |                          | Move Kpr 4294967295
        BackToOverlap | AtRest | undelivered              | Rest
        BackToOverlap | AtRest | proxy                    | Rest
        BackToOverlap | AtRest | unprepared               | Rest
        BackToOff     | AtRest |                          | Move Late
        BackToOff     | AtRest | undelivered              | Rest
    ",
    );
}

#[test]
fn it_says_why_it_cannot_begin() {
    steps("
        Nodes         | AtRest | paused                             | Hold .. paused
        Nodes         | AtRest | frozen                             | Hold .. spec.cilium
        Nodes         | AtRest | unselected                         | Hold .. nodeSelector
        NodesBack     | Kpr 0  | unselected                         | Hold .. nodeSelector
        Nodes         | AtRest | not-ready                          | Hold is not Ready
        Nodes         | AtRest | behind                             | Hold .. node agent
        Nodes         | AtRest | unprepared                         | Hold .. profiles
        Nodes         | AtRest | may-not-start no-image             | Hold .. --probe-image
        Nodes         | AtRest | no-image                           | Begin Draining AtRest
        Nodes         | AtRest | may-not-start                      | Hold .. rollout
        Nodes         | AtRest | no-operator                        | Hold .. rollout
        Nodes         | AtRest | agent-down                         | Hold .. Cilium agent
        NodesBack     | Kpr 0  | agent-down                         | Begin Draining Kpr 0
        Nodes         | AtRest | control-plane                      | Begin Draining AtRest
        Nodes         | AtRest | busy-workers                       | Begin Draining AtRest
        Nodes         | AtRest | control-plane busy-workers         | Hold .. workers go before
        Nodes         | AtRest | control-plane workers-first outdated | Hold .. workers go before
        Nodes         | AtRest | control-plane busy-workers outdated | Begin Restarting new AtRest
        Nodes         | AtRest | control-plane busy-workers kubelet-due | Begin Configuring due AtRest
        Reconfiguring | AtRest | control-plane busy-workers outdated same-mode | Hold .. workers go before
        Reconfiguring | AtRest | control-plane busy-workers outdated | Begin Restarting new AtRest
    ");
}

#[test]
fn it_moves_on_once_the_evidence_is_in() {
    steps(
        "
        Nodes         | Draining AtRest        | no-operator          | Move StartingKpr
        Nodes         | StartingKpr old        |                      | Move Overlap
        Nodes         | Overlap                |                      | Move TakingPorts
        Nodes         | TakingPorts old        | intrusion            | Move Cleaning 1
        Nodes         | Cleaning 0             |                      | Move Soaking Kpr 0
        Nodes         | Soaking Kpr 0          |                      | Move Kpr 0
        NodesBack     | ReleasingPorts old     | agent-down           | Move Readmitting
        NodesBack     | Readmitting            |                      | Move StartingProxy
        NodesBack     | StartingProxy          | agent-down           | Move StoppingKpr
        NodesBack     | StartingProxy          | external             | Move Soaking AtRest
        NodesBack     | StoppingKpr old        |                      | Move Soaking AtRest
        Reconfiguring | Overlap                |                      | Move Sweeping
        Reconfiguring | Overlap                | self-cleaning        | Move Readmitting
        Reconfiguring | Overlap                | self-cleaning unbridged | Move Sweeping
        Reconfiguring | Sweeping               |                      | Move Readmitting
        Reconfiguring | StartingKpr            | unbridged agent-down | Await .. healthy
        Reconfiguring | StartingKpr            | unbridged            | Move Overlap
        Proxy         | Restarting old AtRest  |                      | Move Soaking AtRest
        Proxy         | Configuring due AtRest |                      | Move Soaking AtRest
    ",
    );
}

#[test]
fn it_waits_for_what_is_lacking() {
    steps("
        Nodes     | AtRest                 | everywhere         | Await .. counted
        Nodes     | Draining AtRest        | undrained          | Await .. evicted
        Nodes     | Draining AtRest        | undrained no-drain | Move StartingKpr
        Nodes     | Draining AtRest        | agent-down         | Await .. Cilium agent or its node agent
        Nodes     | Draining AtRest        | behind             | Await .. Cilium agent or its node agent
        Nodes     | StartingKpr old        | old-agent          | Await .. new agent
        Nodes     | StartingKpr old        | agent-down         | Await .. new agent
        Nodes     | StartingKpr            | no-agent           | Await .. new agent
        Nodes     | StartingKpr old        | gate               | Await .. healthy
        Nodes     | StartingKpr old        | behind             | Await .. labels
        Nodes     | StartingKpr old        | unprepared         | Await .. labels
        Replaced  | StartingKpr old        | unprepared         | Move Overlap
        Nodes     | StartingKpr old        | booted             | Await .. kubelet
        Nodes     | StartingKpr old        | unproven           | Await .. proof
        Nodes     | Overlap                | proxy-down         | Await .. leave
        Nodes     | Overlap                | cleaner            | Await .. clean-up pod
        Nodes     | Cleaning 0             | rules              | Await .. rules
        Nodes     | Soaking Kpr 0          | unsoaked           | Await .. stay healthy
        NodesBack | ReleasingPorts old     | old-agent          | Await .. old agent
        NodesBack | ReleasingPorts         | cleaner            | Await .. clean-up pod
        NodesBack | StartingProxy          | proxy-down         | Await .. to run
        Proxy     | Configuring due AtRest | kubelet-due        | Await .. kubelet settings
    ");
}

#[test]
fn the_agent_to_replace_is_named_in_a_step_of_its_own() {
    steps(
        "
        Nodes     | StartingKpr        |                            | Move StartingKpr new
        Nodes     | TakingPorts        |                            | Move TakingPorts new
        NodesBack | ReleasingPorts     |                            | Move ReleasingPorts new
        NodesBack | StoppingKpr        |                            | Move StoppingKpr new
        Nodes     | Retreating         |                            | Move Retreating new 1
        NodesBack | Reverting          |                            | Move Reverting new 1
        Nodes     | StartingKpr old    | agent-down outdated        | Move StartingKpr new
        Nodes     | StartingKpr old    | agent-down retry           | Move StartingKpr new
        Nodes     | StartingKpr old    | outdated                   | Move Overlap
        Nodes     | StartingKpr old    | old-agent agent-down retry | Await .. new agent
        NodesBack | ReleasingPorts old | agent-down retry           | Move Readmitting
    ",
    );
}

#[test]
fn it_reverses_from_wherever_it_is() {
    steps(
        "
        NodesBack | StartingKpr old    |               | Move StartingProxy
        NodesBack | Overlap            |               | Move ReleasingPorts
        NodesBack | Overlap            | proxy         | Await .. leave
        NodesBack | Overlap            | proxy on-host | Move Readmitting
        Nodes     | Overlap            | proxy on-host | Await .. leave
        NodesBack | TakingPorts old    | proxy         | Move ReleasingPorts
        Nodes     | Cleaning 0         | unselected    | Move ReleasingPorts
        Nodes     | ReleasingPorts old |               | Move Overlap
        Nodes     | ReleasingPorts old | failed        | Move Readmitting
        Nodes     | ReleasingPorts old | unprepared    | Move Readmitting
        Nodes     | ReleasingPorts old | agent-down    | Move Readmitting
        Replaced  | ReleasingPorts old |               | Move Readmitting
        Nodes     | Readmitting        | may-not-start | Move Overlap
        Nodes     | StartingProxy      |               | Move StartingKpr
        Nodes     | StartingProxy      | may-not-start | Move StoppingKpr
        NodesBack | Draining AtRest    |               | Move AtRest
        Nodes     | Draining AtRest    | may-not-start | Move AtRest
        Nodes     | Draining AtRest    | unselected    | Move AtRest
    ",
    );
}

#[test]
fn it_falls_back_to_the_last_router_that_worked() {
    steps("
        Nodes         | StartingKpr old       | agent-down failing        | FallBack StartingProxy
        Nodes         | StartingKpr old       | agent-down overdue        | FallBack StartingProxy
        Nodes         | StartingKpr old       | unproven overdue          | FallBack StartingProxy
        Nodes         | StartingKpr old       | booted overdue            | Await .. kubelet
        Nodes         | StartingKpr old       | failing not-ready         | Await .. healthy
        Nodes         | StartingKpr old       | failing retry             | Move Overlap
        Nodes         | StartingKpr old       | failing proxy-down        | Await .. healthy
        Nodes         | StartingKpr           | failing external unproven | Await .. proof
        NodesBack     | StoppingKpr old       | failing                   | FallBack Reverting 1
        NodesBack     | StoppingKpr old       | failing failed            | Move Soaking AtRest
        Nodes         | TakingPorts old       | failing                   | FallBack ReleasingPorts
        DefaultFull   | Cleaning 0            | failing                   | FallBack ReleasingPorts
        DefaultFull   | Cleaning 0            | failing features          | Move Soaking Kpr 0
        DefaultFull   | Cleaning 0            | failing no-daemon-set     | Move Soaking Kpr 0
        Unparking     | Cleaning 0            | failing                   | Move Soaking Kpr 0
        Nodes         | Soaking Kpr 0         | failing                   | FallBack ReleasingPorts
        Nodes         | Soaking Kpr 0         | failing unselected        | Move Kpr 0
        Nodes         | Soaking Kpr 0         | failing external          | Move Kpr 0
        Nodes         | Soaking Kpr 0         | failing outdated          | Move Restarting new Kpr 0
        Nodes         | Soaking AtRest        | failing                   | Move AtRest
        Reconfiguring | StartingProxy         | failing                   | Abandon
        Reconfiguring | Restarting old AtRest | failing                   | Abandon
        Reconfiguring | Restarting old AtRest | failing agent-down        | Await .. new pods
        Reconfiguring | StartingProxy         | failing outdated          | Move StoppingKpr
        Reconfiguring | StartingProxy         | failing old-mode          | Move StartingKpr
        Reconfiguring | StartingProxy         | old-mode unbridged        | Move Overlap
        NodesBack     | StartingProxy         | failing                   | Move StoppingKpr
    ");
}

#[test]
fn a_node_that_has_fallen_back_waits_for_consent() {
    steps(
        "
        Nodes          | StartingProxy  | failed           | Move Retreating 1
        Reconfiguring  | StartingProxy  | failed old-mode  | Move Retreating 1
        Nodes          | Retreating old |                  | Await your word
        Nodes          | Retreating old | retry            | Move AtRest
        Nodes          | Retreating old | edited           | Move AtRest
        DefaultOverlap | Retreating old | retry            | Move StartingKpr
        DefaultOverlap | Retreating old | retry wanted     | Await .. rollout
        DefaultOverlap | Retreating old | retry unprepared | Await .. rollout
        Parking        | Retreating old | retry wanted     | Move StartingKpr
        NodesBack      | Reverting old  | retry            | Move StartingProxy
    ",
    );
}

#[test]
fn an_intruder_is_undone() {
    steps("
        DefaultFull   | Kpr 0                 | intrusion unsteered proxy agent-down | Move Rescuing false
        DefaultFull   | Overlap               | intrusion unsteered proxy agent-down | Move Rescuing true
        Unparking     | Kpr 4294967295        | intrusion unsteered proxy agent-down | Move Rescuing false
        DefaultFull   | Soaking Kpr 0         | intrusion unsteered proxy agent-down | Move Rescuing true
        BackToOverlap | AtRest                | intrusion unsteered proxy agent-down | Move Rescuing false
        Nodes         | AtRest                | intrusion unsteered agent-down     | Hold .. Cilium agent
        DefaultFull   | Kpr 1                 | intrusion unsteered proxy          | Rest
        DefaultFull   | Kpr 1                 | intrusion unsteered agent-down     | Rest
        DefaultFull   | Kpr 1                 | intrusion proxy agent-down         | Rest
        DefaultFull   | Kpr 1                 | intrusion unsteered proxy agent-down no-profiles | Rest
        Replaced      | AtRest                | intrusion unsteered proxy agent-down | Rest
        DefaultFull   | Configuring due Kpr 1 | intrusion unsteered proxy agent-down | Move Soaking Kpr 1
        DefaultFull   | Rescuing false        | proxy agent-down                   | Move Rescuing new false
        DefaultFull   | Rescuing false        | agent-down                         | Await .. its agent
        DefaultFull   | Rescuing false        | proxy                              | Begin Overlap
        DefaultFull   | Rescuing old true     |                                    | Move Rescuing true
        DefaultFull   | Rescuing old true     | old-agent agent-down               | Await .. its agent
        DefaultFull   | Rescuing true         |                                    | Move Overlap
        NodesBack     | Rescuing false        |                                    | Begin ReleasingPorts
        Nodes         | TakingPorts old       | proxy                              | Move Overlap
        Nodes         | TakingPorts old       | proxy agent-down                   | Await .. its agent
        Nodes         | TakingPorts old       | proxy stray                        | Move Cleaning 0
        Nodes         | Cleaning 0            | intrusion                          | Move Overlap
        Nodes         | Cleaning 0            | stray                              | Move StartingKpr
        Nodes         | Overlap               | rebooted                           | Move StartingKpr none
        Nodes         | Soaking Kpr 0         | intrusion                          | Move Overlap
        Nodes         | Soaking Kpr 0         | intrusion agent-down               | Await .. healthy
        Unparking     | Soaking Kpr 0         | intrusion                          | Move Kpr 0
        Reconfiguring | Sweeping              | unsteered                          | Move Overlap
        NodesBack     | Readmitting           | unsteered                          | Move StartingProxy
    ");
}

#[test]
fn work_in_place_follows_what_changes_meanwhile() {
    steps(
        "
        Proxy | Restarting old AtRest      | outdated                  | Move Restarting new AtRest
        Proxy | Restarting old AtRest      | old-is-outdated unfit-pod | Await .. new pods
        Proxy | Restarting old AtRest      | retry                     | Move Restarting new AtRest
        Proxy | Configuring earlier AtRest | kubelet-due               | Move Configuring due AtRest
        Proxy | Configuring due AtRest     | kubelet-due retry         | Move Configuring due AtRest
    ",
    );
}

#[test]
fn health_includes_kube_proxy_only_where_it_is_ours_to_expect() {
    let table = "
        Nodes   | AtRest | no-proxy                | false
        Nodes   | AtRest | no-proxy behind         | true
        Nodes   | Kpr 0  |                         | true
        Parking | AtRest |                         | true
        Proxy   | AtRest | no-proxy                | true
        Proxy   | AtRest | no-proxy restarts-proxy | false
        Unknown | AtRest | no-proxy restarts-proxy | true
        Proxy   | AtRest | no-agent external       | true
    ";
    check(table, |case| seen(case, |it| it.is_healthy().to_string()));
}

#[test]
fn proof_is_by_a_probe_where_there_can_be_one_and_by_time_otherwise() {
    let table = "
        Nodes     | StartingKpr old       |                          |
        Nodes     | StartingKpr old       | unproven                 | Replacement 0ns
        Nodes     | StartingKpr old       | unproven no-drain        | Replacement 20s
        Nodes     | StartingKpr old       | unproven external        | Any 0ns
        Nodes     | StartingKpr old       | unproven waived          | 20s
        Nodes     | TakingPorts old       | unproven unfit-pod       |
        NodesBack | StartingProxy         | unproven external        | KubeProxy 0ns
        NodesBack | StartingProxy         | unproven agent-down      | 80s
        NodesBack | StartingProxy         | unproven failed no-drain | 80s
        Proxy     | Restarting old AtRest | unproven no-drain        | Any 0ns
    ";
    check(table, |case| seen(case, |it| in_words(it.trial())));
}

#[test]
fn what_halts_the_rollout_and_when() {
    // Whether it halts, whether a crash of the agent and of kube-proxy counts, and its time limit.
    let table = "
        Nodes | AtRest         |           | false true true
        Nodes | Overlap        | overdue   | true true true 10s
        Nodes | Soaking AtRest | not-ready | false false false 11s
        Nodes | StartingProxy  | failed    | true false true 10s
        Nodes | Retreating old | intrusion | true false false
    ";
    let limit = |it: &Seen| it.time_limit(Duration::from_secs(10), Duration::from_secs(1));
    check(table, |case| {
        seen(case, |it| {
            in_words((it.halts(), it.minds_crash(true), it.minds_crash(false), limit(it)))
        })
    });
}
