//! Streaming lists, and what a new cluster has.

use serde_json::{Value, json};

use super::{ADMIN, Both, MAPS, config_map};

#[tokio::test]
async fn lists_are_streamed_alike() {
    let both = Both::start().await;
    for name in ["a", "b"] {
        both.expect(201, ADMIN, &format!("POST {MAPS}"), config_map(name, json!({}))).await;
    }
    let streaming = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan";
    for (code, query, lines) in [
        (200, format!("{streaming}&allowWatchBookmarks=true"), 3),
        (
            200,
            format!("{streaming}&allowWatchBookmarks=true&fieldSelector=metadata.name%3Dnone"),
            1,
        ),
        (200, streaming.into(), 2),
        (200, "sendInitialEvents=false&resourceVersionMatch=NotOlderThan".into(), 0),
        (422, "sendInitialEvents=true".into(), 1),
        (422, "resourceVersionMatch=NotOlderThan&resourceVersion=1".into(), 1),
    ] {
        let replies = both
            .expect(
                code,
                ADMIN,
                &format!("GET {MAPS}?watch=true&timeoutSeconds=1&{query}"),
                Value::Null,
            )
            .await;
        let [real, simulated] = replies.map(|it| {
            let events = it
                .body
                .as_array()
                .unwrap()
                .iter()
                .map(|it| (&it["type"], &it["object"]["metadata"]));
            // Other bookmarks come when the server pleases.
            let events =
                events.filter(|(kind, it)| *kind != "BOOKMARK" || it["annotations"].is_object());
            let mut lines: Vec<_> = events
                .map(|(kind, it)| format!("{kind} {} {}", it["name"], it["annotations"]))
                .collect();
            lines.sort();
            lines
        });
        assert_eq!((&simulated, real.len()), (&real, lines), "{query}");
    }
    both.expect(422, ADMIN, &format!("GET {MAPS}?{streaming}"), Value::Null).await;
}

#[tokio::test]
async fn a_new_cluster_has_the_same_objects() {
    let both = Both::start().await;
    for path in [
        "api/v1/namespaces",
        "api/v1/services",
        "apis/rbac.authorization.k8s.io/v1/clusterroles",
        "apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
        "apis/rbac.authorization.k8s.io/v1/roles",
        "apis/scheduling.k8s.io/v1/priorityclasses",
        "apis/networking.k8s.io/v1/servicecidrs",
    ] {
        let names = async |side: usize| -> Vec<_> {
            let items = both.sides[side].list(&format!("/{path}")).await;
            items
                .iter()
                .map(|it| json!([it["metadata"]["name"], it["rules"], it["subjects"], it["value"]]))
                .collect()
        };
        let simulated = names(1).await;
        reconvoy_tests::eventually(&format!("both have the same {path}"), async || {
            (names(0).await == simulated).then_some(())
        })
        .await;
    }
}
