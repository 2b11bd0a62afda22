use super::words::{Words, check, in_words};
use crate::model::*;

/// A cluster that has done all that its stage asks for, but for what the words say.
fn seen([stage, text]: [&str; 2]) -> (Orders, ClusterFacts) {
    let mut words = Words::of(text);
    let (course, wishes) = (words.course(stage), words.wishes());
    let standings = [
        ("at-rest", Standing::AtRest),
        ("clean", Standing::Kpr(0)),
        ("moving", Standing::Moving),
        ("restarting", Standing::MovingUnpinned),
    ];
    let placements = [
        ("everywhere", Some(Placement::Everywhere)),
        ("steerable", Some(Placement::Steerable)),
        ("no-daemon-set", None),
    ];
    let facts = ClusterFacts {
        standings: words.pick(standings).into_iter().collect(),
        any_pinned: words.take("pinned"),
        any_unpinned: words.take("unpinned"),
        is_upgrading: words.take("upgrading"),
        cilium: CiliumFacts {
            replaces: words.pick([("replacing", true), ("plain", false)]),
            is_foreign: words.take("foreign"),
            lacks_templates: words.take("old-templates"),
            lacks_default: words.take("old-default"),
            is_rolling: words.take("rolling"),
            holds_up_switches: words.take("old-agents"),
            lacks_operator: words.take("no-operator"),
            lacks_profiles: words.take("no-profiles"),
            workers_first: false,
            hindrance: words.take("hindered").then(|| "a hindrance".into()),
        },
        kube_proxy: KubeProxyFacts {
            placement: words.pick(placements).unwrap_or(Some(course.stage.placement())),
            hosts_follow: !words.take("hosts-behind"),
            runs: words.take("runs"),
            is_prepared: !words.take("unprepared"),
            is_reconfigured: !words.take("old-pods"),
            is_fit: !words.take("unfit"),
            restarts_by_us: false,
            change: Words::of("")
                .course("Reconfiguring")
                .reconfiguration
                .filter(|_| words.take("changed")),
            failure: words.take("crashed").then(|| "it crashes".into()),
        },
    };
    words.end();
    (Orders::new(course, wishes, &facts), facts)
}

/// A new course is given as its stage, and then what else is set.
#[track_caller]
fn verdicts(table: &str) {
    check(table, |case| {
        let (orders, facts) = seen(case);
        let Verdict::Advance(next) = orders.decide(&facts) else {
            return in_words(orders.decide(&facts));
        };
        let pair = (case[0], &*in_words(next.stage));
        assert!(
            pair.0 == pair.1 || Stage::TRANSITIONS.contains(&pair),
            "{pair:?} is not in the table"
        );
        let notes = [
            (next.stage.placement() != Placement::Everywhere && !next.steered, " unsteered"),
            (next.round > 0, &*format!(" round {}", next.round)),
            (next.verified > 0, " verified"),
            (next.reconfiguration.is_some(), " changing"),
            (next.change().is_some_and(Reconfiguration::is_abandoned), " back"),
        ];
        notes.iter().filter(|it| it.0).fold(pair.1.to_owned(), |text, it| text + it.1)
    });
}

#[test]
fn a_cluster_is_taken_over_as_it_is() {
    verdicts(
        "
        Unknown  | no-cni                       | Rest
        Unknown  | no-cni wanted                | Blocked Unmanaged .. spec.cilium
        Unknown  | no-cni wanted runs           | Rest
        Unknown  | runs                         | Proxy
        Unknown  | runs replacing               | Both
        Unknown  | plain                        | Proxy
        Unknown  | wanted                       | Proxy
        Unknown  | unwanted                     | Replaced unsteered
        Unknown  | wanted replacing             | Replaced unsteered
        Unknown  | wanted external              | Replaced unsteered
        Unknown  | runs external                | Proxy
        Unknown  | pinned                       | Blocked Refused .. unfinished
        Unknown  | pinned wanted runs replacing | DefaultOverlap unsteered
        Unknown  | pinned wanted runs           | Preparing unsteered
        Unknown  | pinned wanted                | DefaultFull unsteered
        Proxy    | foreign replacing            | Unknown
        Replaced | foreign plain                | Unknown
        Proxy    | foreign plain                | Rest
        Proxy    | replacing                    | Rest
        Both     | foreign replacing            | Rest
        Proxy    | no-cni unwanted              | Rest
        Replaced | no-cni wanted                | Blocked Unmanaged .. spec.cilium
    ",
    );
}

#[test]
fn the_default_goes_last_on_the_way_to_the_replacement() {
    verdicts(
        "
        Proxy          | rolling              | Await .. rollout
        Proxy          | unwanted old-default | Await .. CiliumReady
        Proxy          | unwanted             | Preparing unsteered
        Both           | unwanted             | DefaultOverlap unsteered
        Preparing      | old-agents           | Await .. rollout
        Preparing      | no-operator          | Await .. rollout
        Preparing      | unprepared           | Await .. profiles
        Preparing      |                      | Nodes
        Nodes          | at-rest              | Await the nodes
        Nodes          | clean intrusion      | Await the nodes
        Nodes          | clean                | DefaultOverlap
        DefaultOverlap | old-default          | Await .. new default
        DefaultOverlap |                      | Parking
        Parking        | steerable            | Await .. placement
        Parking        | on-host unpinned     | Await .. placement
        Parking        | on-host hosts-behind | Await .. placement
        Parking        | on-host              | DefaultFull
        Parking        | runs                 | Await .. leave
        Parking        | no-daemon-set        | DefaultFull
        DefaultFull    | on-host unpinned     | Tidying
        DefaultFull    | intrusion            | Tidying round 1 verified
        Tidying        | pinned               | Await .. labels
        Tidying        |                      | Replaced
        Replaced       |                      | Rest
    ",
    );
}

#[test]
fn the_default_goes_first_on_the_way_back() {
    verdicts(
        "
        Replaced      | wanted            | Pinning
        Both          | wanted            | Unparking unsteered
        Pinning       | unpinned          | Await .. labelled
        Pinning       |                   | BackToOverlap
        BackToOverlap | unfit             | Await .. rebuilt
        BackToOverlap |                   | Unparking
        Unparking     | restarting        | Await .. restart
        Unparking     |                   | BackToOff
        BackToOff     | unwanted          | NodesBack
        NodesBack     | moving            | Await the nodes
        NodesBack     | pinned            | Await the nodes
        NodesBack     | at-rest intrusion | Proxy
    ",
    );
}

#[test]
fn a_stage_reverses_when_the_goal_changes() {
    verdicts(
        "
        Nodes          | wanted moving   | NodesBack
        DefaultOverlap | wanted          | Unparking
        Parking        | wanted runs     | Unparking
        Parking        | wanted on-host  | DefaultFull
        DefaultFull    | wanted clean    | Pinning
        DefaultFull    | wanted moving   | Pinning round 1
        Pinning        | unwanted        | Tidying
        BackToOverlap  | unwanted        | DefaultFull
        Unparking      | unwanted        | DefaultOverlap
        NodesBack      | unwanted moving | Preparing
    ",
    );
}

#[test]
fn an_intrusion_is_counted_once_and_then_undone() {
    verdicts(
        "
        Replaced | everywhere               | Replaced unsteered round 1
        Replaced | everywhere on-host       | Rest
        Replaced | unsteered intrusion      | Replaced round 1
        Replaced | intrusion                | DefaultFull round 1
        Replaced | intrusion wanted         | Pinning round 1
        Replaced | intrusion wanted rolling | DefaultFull round 1
        Proxy    | steerable                | Rest
    ",
    );
}

#[test]
fn new_settings_go_out_or_are_taken_back() {
    verdicts(
        "
        Proxy         | changed                  | Reconfiguring unsteered changing
        Reconfiguring | old-pods no-cni          | Await the nodes
        Reconfiguring |                          | Proxy
        Reconfiguring | crashed                  | Reconfiguring changing back
        Reconfiguring | abandoned crashed        | Blocked Halted .. have returned
        Reconfiguring | abandoned moving         | Blocked Halted .. are returning
        Reconfiguring | abandoned old-pods       | Blocked Halted .. are returning
        Reconfiguring | abandoned edited changed | Reconfiguring changing
    ",
    );
}

#[test]
fn a_pause_or_a_hindrance_holds_the_stage() {
    verdicts(
        "
        Nodes     | paused          | Paused
        Preparing | paused          | Nodes
        Nodes     | frozen          | Blocked Unfinished .. removed
        Proxy     | frozen hindered | Rest
        Nodes     | hindered        | Blocked Refused a hindrance
    ",
    );
}

#[test]
fn nodes_may_start_only_when_all_is_prepared() {
    // Prepared, may start, has profiles, delivered.
    let table = "
        Nodes       |                           | true true true true
        Nodes       | no-profiles old-templates | false false false false
        Nodes       | unsteered                 | false false true true
        Nodes       | everywhere                | false false true true
        Parking     | steerable                 | true true true true
        Parking     | everywhere                | false false true true
        DefaultFull | steerable                 | false false true true
        Replaced    |                           | false false true true
        Replaced    | on-host upgrading         | true true true true
        Nodes       | upgrading                 | true false true true
        Nodes       | frozen                    | true false true true
        Nodes       | old-agents                | true false true true
        Nodes       | no-image                  | true false true true
        Nodes       | no-image intrusion wanted | true true true true
        DefaultFull | wanted                    | true false true true
    ";
    check(table, |case| {
        let (it, _) = seen(case);
        in_words((it.prepared, it.may_start, it.has_profiles, it.delivered))
    });
}

#[test]
fn settings_change_only_where_kube_proxy_stays() {
    let table = "
        Unknown       |                 | false
        Unknown       | no-cni          | true
        Proxy         |                 | true
        Proxy         | unwanted        | false
        Proxy         | unwanted no-cni | true
        Both          |                 | true
        Both          | wanted          | false
        Reconfiguring | unwanted        | true
        Nodes         |                 | false
    ";
    check(table, |case| seen(case).0.may_reconfigure().to_string());
}
