//! What follows from a node's state alone.

use super::words::{check, in_words, state};
use crate::model::*;

#[test]
fn each_state_has_its_labels_and_its_standing() {
    // Then whether it is cordoned and swept, and its label for a kube-proxy that is wanted.
    let table = "
        AtRest                | false false AtRest false false
        Late                  | Off false false Late false false Wanted
        Kpr 2                 | Full true false Kpr 2 false false Excluded
        Kpr 4294967295        | Overlap true false Kpr 4294967295 false false Excluded
        Restarting old AtRest | false false MovingUnpinned false false
        Soaking Late          | Off false false Moving false false Wanted
        StartingKpr           | Overlap false false Moving true false Wanted
        Overlap               | Overlap true false Moving true false Excluded
        Sweeping              | Overlap true true Moving true true Excluded
        Cleaning 0            | Full true true Moving true false Excluded
    ";
    check(table, |[text]| {
        let it = state(text);
        assert_ne!(it.admission(false), Some(Admission::Wanted));
        in_words((
            it.labels(),
            it.standing(),
            it.is_switching(),
            it.counts_as_swept(),
            it.admission(true),
        ))
        .replace("Labels ", "")
    });
    assert_eq!(Profile::Overlap.label(), "overlap");
}

#[test]
fn only_the_named_pod_is_deleted_and_a_rescue_spares_one_that_works() {
    let table = "
        Restarting old AtRest | true true false
        Rescuing old false    | true false false
        Overlap               | false false false
    ";
    check(table, |[text]| {
        in_words(
            [("old", false), ("old", true), ("new", false)]
                .map(|(uid, serves)| state(text).deletes(uid, serves)),
        )
    });
}

#[test]
fn a_failure_stands_until_the_node_is_tried_again() {
    let table = "
        Readmitting    | StartingProxy  |       | true
        StartingProxy  | Retreating     |       | true
        Retreating     | Retreating old |       | true
        Retreating old | StartingKpr    |       | false
        Soaking AtRest | AtRest         |       | false
        Readmitting    | StartingProxy  | stamp | false
    ";
    check(table, |[from, to, stamp]| {
        let configuration = Some(stamp.to_owned()).filter(|it| !it.is_empty());
        let failure =
            Failure { state: from.into(), why: String::new(), generation: 1, configuration };
        state(from).keeps(&failure, &state(to)).to_string()
    });
}

#[test]
fn the_control_plane_waits_only_for_workers_with_work_in_this_stage() {
    let table = "
        AtRest  | true false false
        Kpr 0   | false true false
        Overlap | true true false
    ";
    let stages = [Stage::Nodes, Stage::NodesBack, Stage::Parking];
    check(table, |[text]| in_words(stages.map(|it| state(text).standing().has_work_in(it))));
}
