//! The rights that follow from a graph's declarations.

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use reconvoy::{Creates, Deletes, Rights, Source, Watched};

use super::only;

fn lines(rights: Rights) -> Vec<String> {
    let rules = rights.rules().into_iter().flat_map(|(namespace, rules)| {
        rules.into_iter().map(move |rule| {
            let lists = [
                Vec::from_iter(namespace.clone()),
                rule.resources.unwrap(),
                rule.resource_names.unwrap_or_default(),
                rule.verbs,
            ];
            lists.concat().join(" ")
        })
    });
    rules.collect()
}

#[test]
fn a_reader_may_write_only_its_status_and_events() {
    let secret = Watched::declare(Source::<Secret>::all().only("vault/login"));
    let graph = only("read", secret, |_, _, _| async { Ok(()) }).build().unwrap();
    let expected = [
        "events create",
        "apps get list watch",
        "apps/status patch",
        "vault secrets login get list watch",
    ];
    assert_eq!(lines(graph.rights()), expected);
}

#[test]
fn a_right_is_as_narrow_as_its_source_and_goes_with_its_entry() {
    let graph = || {
        let (pods, map) = (Source::<Pod>::all(), Source::<ConfigMap>::all().only("default/one"));
        let inputs = (
            Deletes::declare(&pods.clone().namespace("default")),
            Watched::on_demand(pods),
            Creates::declare(map),
        );
        only("write", inputs, |_, _, _| async { Ok(()) }).without_conditions()
    };
    let own = ["pods get list watch", "default configmaps create", "default pods patch delete"];
    let enabled = graph().build().unwrap();
    assert_eq!(lines(enabled.rights_of("write")), own);
    assert!(
        lines(enabled.rights()).contains(&"apps get list watch patch".into()),
        "it records its intents"
    );
    assert_eq!(
        lines(graph().disable("write").build().unwrap().rights()),
        ["events create", "apps get list watch"]
    );
}
