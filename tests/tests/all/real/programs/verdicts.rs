//! What passes and what fails.

use serde_json::{Value, json};

use super::{assert_ends, original, outcome, scenario, side_by_side, sim_test, specimen};

fn search(habits: &[&str], more: Value, flags: &[&str]) -> (i32, String) {
    outcome(sim_test(scenario(habits, more).path()).arg("scenario.yaml").args(flags))
}

#[test]
fn programs_are_judged_fairly() {
    side_by_side([
        a_crash_between_two_writes_is_told_and_replayed,
        a_dead_leaders_lease_is_not_waited_out,
        giving_up_at_an_error_is_a_way_to_recover,
        an_upgrade_is_tried_at_every_write,
        an_invariant_holds_after_every_write_and_the_log_hides_secrets,
        it_has_only_the_rights_of_its_account,
        its_webhook_is_called,
    ]);
}

fn a_crash_between_two_writes_is_told_and_replayed() {
    let folder = scenario(&["hasty"], json!({}));
    let test = |flags: &str| outcome(sim_test(folder.path()).args(flags.split(' ')));
    let verdict = r#""same-end-state" broken on configmaps/default/second"#;
    let story =
        ["creates ConfigMap default/first", "crashes", "nothing to do", verdict, "2 of 4 run(s)"];
    assert_ends(&test("scenario.yaml --crash-every-write --save plan.yaml"), 1, &story);
    assert_ends(&test("scenario.yaml --replay plan.yaml"), 1, &[verdict, "real time"]);
}

fn a_dead_leaders_lease_is_not_waited_out() {
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "specimen"}});
    let more = json!({
        "cluster": {"objects": [lease]},
        "processes": [{"name": "copier", "runs": "old", "replicas": 2}],
    });
    assert_ends(&search(&["leads"], more, &["--crash-every-write"]), 0, &["4 run(s)"]);
}

fn giving_up_at_an_error_is_a_way_to_recover() {
    let more = json!({"seeds": 8, "faults": {"only": ["server-error"]}});
    assert_ends(&search(&["gives-up"], more, &[]), 0, &["8 run(s)"]);
}

fn an_upgrade_is_tried_at_every_write() {
    let upgrade = json!({"process": "copier", "to": "new", "overlap": "0s"});
    let more = json!({
        "programs": {"new": {"command": specimen::command(&["hasty"])}},
        "steps": [{"when": "rest", "apply": original("green")}, {"when": "every-write", "upgrade": upgrade}],
    });
    assert_ends(
        &search(&["dawdles"], more, &[]),
        1,
        &["configmaps/default/second", "does not wait"],
    );
}

fn an_invariant_holds_after_every_write_and_the_log_hides_secrets() {
    let login = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": "hunter2"}});
    let rule = "size(configmaps.filter(it, it.metadata.name in ['first', 'second'])) != 1";
    let more = json!({"cluster": {"objects": [login]}, "invariants": [{"name": "both or none", "rule": rule}]});
    let outcome = search(&["blabs"], more, &[]);
    assert_ends(&outcome, 1, &[r#""both or none" broken"#, "copier  logging in with ***"]);
}

fn it_has_only_the_rights_of_its_account() {
    let of_kind = |kind, mut object: Value| {
        let head = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "copier"}});
        json_patch::merge(&mut object, &head);
        object
    };
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch", "patch"]});
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "copier"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "default"}],
    });
    let more = json!({
        "cluster": {"objects": [of_kind("Role", json!({"rules": [rule]})), of_kind("RoleBinding", binding)]},
        "processes": [{"name": "copier", "runs": "old", "serviceAccount": "default/default"}],
    });
    assert_ends(&search(&[], more, &[]), 1, &[r#""has-rights" broken"#, "create"]);
}

fn its_webhook_is_called() {
    let steps =
        ["green", "red"].map(|it| json!({"when": "rest", "name": it, "apply": original(it)}));
    let outcome = search(&["admits"], json!({"steps": steps}), &[]);
    assert_ends(&outcome, 2, &[r#"the step "red" failed"#, "only green"]);
}
