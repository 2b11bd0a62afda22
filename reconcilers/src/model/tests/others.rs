//! The decisions of the node configuration's publisher, and of the proxy injector.

use std::time::{Duration, Instant};

use super::words::{Words, check, in_words};
use crate::model::*;

#[test]
fn a_digest_never_changes() {
    assert_eq!(digest(""), "2d06800538d394c2");
}

#[test]
fn kubelet_settings_are_settled_once_every_node_has_them() {
    let settings = KubeletSettings { cluster_dns: Some("10.0.0.1".into()), ..Default::default() };
    assert_eq!(settings.flags().collect::<Vec<_>>(), [("cluster-dns", "10.0.0.1")]);
    let next = Edition::from(settings);
    let after =
        |last, in_effect: &[_]| Payload::after(last, vec![], None, Some(next.clone()), in_effect);
    let has_it = Some(next.id.clone());

    let on_the_way = after(None, &[has_it.clone(), None]);
    assert_eq!(
        (&on_the_way.settled, &on_the_way.next),
        (&KubeletSettings::default().into(), &Some(next.clone()))
    );
    let done = after(Some(&on_the_way), &[has_it]);
    assert_eq!((&done.settled, &done.next), (&next, &None));
    assert_eq!(after(Some(&done), &[None]), done, "a node that joins changes nothing");
}

#[test]
fn k8sd_is_told_to_turn_kube_proxy_off_only_once_every_node_can_read_that() {
    assert!(
        k8sd_turns_kube_proxy_off(true, false, false)
            && k8sd_turns_kube_proxy_off(true, true, true)
    );
    assert!(
        !k8sd_turns_kube_proxy_off(true, false, true)
            && !k8sd_turns_kube_proxy_off(false, true, false)
    );
}

fn workload(text: &str) -> WorkloadFacts<'static> {
    let mut words = Words::of(text);
    let health =
        [("rolling", Health::Rolling), ("degraded", Health::Degraded), ("idle", Health::Idle)];
    let facts = WorkloadFacts {
        health: words.pick(health).unwrap_or(Health::Sound),
        was_healthy: words.pick([("after-1", "1"), ("after-2", "2")]),
        is_opted_in: !words.take("opted-out"),
        is_new: words.take("new"),
    };
    words.end();
    facts
}

#[test]
fn a_workload_needs_a_slot_only_if_it_has_something_to_lose() {
    // How it was in the last pass, and how it is now.
    let table = "
                        |                 | Queued
                        | new             | AtOnce
                        | opted-out       | AtOnce
                        | degraded        | AtOnce
                        | rolling         | AtOnce
                        | rolling after-1 | InFlight
        rolling after-1 | rolling after-1 | InFlight
        rolling after-1 | after-1         | Queued
        after-1         | rolling after-1 | AtOnce
        after-1         | rolling after-2 | InFlight
    ";
    check(table, |[before, now]| {
        let mut history = History::default();
        history.pacing(workload(before));
        in_words(history.pacing(workload(now)))
    });
}

#[test]
fn the_annotation_stays_while_it_can_mislead_nobody() {
    let note = |pacing: Pacing, facts, restart: Option<&str>, has_entries| {
        in_words(pacing.annotation(workload(facts), restart.map(String::from), has_entries))
    };
    assert_eq!(note(Pacing::Queued, "after-1", Some("2"), true), "2");
    assert_eq!(note(Pacing::AtOnce, "after-1", Some("2"), true), "");
    assert_eq!(note(Pacing::Queued, "after-1", None, true), "1");
    assert_eq!(note(Pacing::Queued, "after-1", None, false), "");
    assert_eq!(note(Pacing::InFlight, "rolling after-1", None, false), "1");
    assert_eq!(note(Pacing::AtOnce, "rolling after-1", None, true), "");
}

#[test]
#[expect(clippy::disallowed_methods, reason = "any instant will do")]
fn a_fight_slows_down_until_there_is_peace() {
    let (mut history, start, minute) = (Fight::default(), Instant::now(), Duration::from_secs(60));
    let mut write = |stamp, minutes: u32| {
        history.wrote(stamp, start + minute * minutes);
        assert_eq!(history.pause(stamp + 1, start), None);
        history.pause(stamp, start + minute * minutes).map(|it| it.as_secs() / 60)
    };
    assert_eq!([0, 0, 0, 5, 74].map(|at| write(1, at)), [None, None, Some(5), Some(10), Some(20)]);
    assert_eq!([154; 3].map(|at| write(1, at)), [None, None, Some(5)]);
    assert_eq!(write(2, 154), None);
}
