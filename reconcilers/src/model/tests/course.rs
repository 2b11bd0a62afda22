use serde_json::json;

use super::words::{Words, check, in_words};
use crate::model::{Placement::*, course::Abandoned, *};

fn orders(stage: &str, text: &str) -> Orders {
    let mut words = Words::of(text);
    let orders = words.orders(stage);
    words.end();
    orders
}

#[test]
fn a_change_takes_over_what_the_one_before_still_owes() {
    // Whether it cleans, is bridged and is cleaned by kube-proxy itself, and the earlier stamp.
    let table = "
        Proxy         |           | ipvs ipvs         | false false false present
        Proxy         |           | ipvs iptables     | true true false present
        Proxy         |           | ipvs nftables     | true true true present
        Reconfiguring | unbridged | nftables nftables | true false false old
        Reconfiguring | same-mode | ipvs ipvs         | false false false old
    ";
    check(table, |[stage, text, modes]| {
        let (course, present) =
            (orders(stage, text).course, Earlier { settings: json!({}), stamp: "present".into() });
        let it = course.change_to("wanted", modes.split_once(' ').unwrap().into(), present, true);
        assert!(it.leads_to("wanted") && !it.leads_to("other"));
        assert_eq!(it.stamp == "wanted", stage == "Proxy", "no stamp may come twice");
        in_words((it.cleans, it.bridged, it.self_cleaning, it.earlier.unwrap().stamp))
    });
}

#[test]
fn abandoned_settings_give_way_to_the_earlier_ones_for_one_generation() {
    let mut course = orders("Reconfiguring", "").course;
    let forwards = course.change().unwrap().clone();
    assert_eq!(course.settings_instead(1), None);
    course.reconfiguration = forwards.reversed(Abandoned { why: String::new(), generation: 1 });
    assert_eq!([1, 2].map(|it| course.settings_instead(it)), [Some(&json!("earlier")), None]);

    let back = course.change().unwrap();
    assert!(forwards.is_met_by("new", true) && !forwards.is_met_by("old", false));
    assert!(
        back.is_met_by("old", false)
            && !back.is_met_by("old", true)
            && !back.is_met_by("new", false)
    );
}

#[test]
fn what_follows_from_the_orders_alone() {
    let table = "
        Proxy         | canaries                     |
        Nodes         |                              | cni profiles
        Nodes         | canaries external            | cni canaries
        Reconfiguring |                              | cni profiles configures
        Reconfiguring | unbridged                    | configures
        Replaced      |                              | configures
        Replaced      | unsteered                    | configures
        Replaced      | intrusion                    |
        Replaced      | intrusion unsteered          | repair
        Replaced      | intrusion unsteered on-host  |
        Replaced      | intrusion unsteered external |
        Parking       |                              | cni profiles
    ";
    check(table, |[stage, text]| {
        let it = orders(stage, text);
        let all = [
            (it.course.needs_cni(), "cni"),
            (it.needs_profiles(), "profiles"),
            (it.lets_canaries_go(), "canaries"),
            (it.awaits_repair(), "repair"),
            (it.may_configure(it.course.stage.placement(), Some("new")), "configures"),
        ];
        all.iter().filter(|it| it.0).map(|it| it.1).collect::<Vec<_>>().join(" ")
    });
    assert!(!orders("Reconfiguring", "").may_configure(Steerable, Some("newer")));
    assert!(!orders("Replaced", "").may_configure(Everywhere, None));
}

#[test]
fn kube_proxy_is_never_placed_so_that_a_node_loses_it_unawares() {
    let table = "
        Proxy     |           | Parked            | Steerable
        Unknown   |           | Parked            | Parked
        Proxy     |           | Everywhere        | Everywhere
        Replaced  |           | Everywhere        | Everywhere
        Replaced  | unsteered | Everywhere needed | Everywhere
        Replaced  | unsteered | Everywhere        | Parked
        Parking   |           | Steerable         | Steerable
        Parking   |           | Steerable unused  | Parked
        Unparking |           | Parked            | Steerable
    ";
    check(table, |[stage, text, now]| {
        let present = serde_json::from_value(json!(now.split(' ').next())).unwrap();
        in_words(orders(stage, text).place(
            present,
            now.ends_with("needed"),
            now.ends_with("unused"),
        ))
    });
}

#[test]
fn a_default_with_the_ports_meets_kube_proxy_wherever_that_could_run_unpinned() {
    assert!(Steerable.meets_the_default(false, false) && Parked.meets_the_default(true, true));
    assert!(!Steerable.meets_the_default(true, false) && !Parked.meets_the_default(false, false));
}

#[test]
fn the_clean_up_pod_runs_only_while_it_is_asked_for_and_alone() {
    let table = "
                | asked clear   | Create
        on-host | asked clear   | Leave
                | asked         | Leave
                | clear         | Leave
                | asked running | Leave
                | asked failed  | Delete
                | running       | Delete
    ";
    check(table, |[wishes, text]| {
        let mut words = Words::of(text);
        let pod = words.pick([("running", false), ("failed", true)]);
        in_words(orders("Nodes", wishes).clean_up(words.take("asked"), words.take("clear"), pod))
    });
}
