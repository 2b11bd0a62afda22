//! What admission does together with the built-in controllers, and what it will not pretend to do.

use std::time::Duration;

use reconvoy_sim::{Cluster, Search, Sim, Step};
use serde_json::json;

fn replicas(count: u32, pod: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: ReplicaSet, metadata: {{name: web}}, spec: {{replicas: {count}, selector: {{matchLabels: {{a: b}}}}, \
           template: {{metadata: {{labels: {{a: b}}}}, spec: {{{pod} containers: [{{name: a, image: a, resources: {{requests: {{cpu: 400m}}}}}}]}}}}}}}}"
    )
}

async fn pods_after(cluster: &Cluster, yaml: &str) -> usize {
    cluster.load(yaml).unwrap();
    tokio::time::sleep(Duration::from_secs(60)).await;
    cluster.with(|world| world.list("pods", "").count())
}

#[tokio::test(start_paused = true)]
async fn a_quota_holds_pods_back_and_gives_room_again() {
    let cluster = Cluster::builder().controllers().nodes(1).start();
    pods_after(
        &cluster,
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: a}, spec: {hard: {cpu: '1'}}}",
    )
    .await;
    let used = || {
        cluster.with(|world| {
            world.get("resourcequotas", "default", "a").unwrap()["status"]["used"].clone()
        })
    };
    assert_eq!((pods_after(&cluster, &replicas(5, "")).await, used()), (2, json!({"cpu": "800m"})));
    assert_eq!((pods_after(&cluster, &replicas(1, "")).await, used()), (1, json!({"cpu": "400m"})));
}

#[tokio::test(start_paused = true)]
async fn pods_wait_for_their_account() {
    let cluster = Cluster::builder().controllers().nodes(1).start();
    assert_eq!(pods_after(&cluster, &replicas(1, "serviceAccountName: web,")).await, 0);
    assert_eq!(
        pods_after(&cluster, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}").await,
        1
    );
}

#[test]
fn a_set_up_is_given_what_its_pods_name_and_a_step_is_not() {
    let (workload, idle) =
        (replicas(1, "serviceAccountName: web, priorityClassName: high,"), |_| {
            std::future::pending::<()>()
        });
    let sim = Sim::new()
        .process("idle", idle)
        .expect("a pod", |world| world.list("pods", "").count() == 1)
        .seeds(0);
    sim.clone().load(&workload).check();
    let object: serde_json::Value = serde_saphyr::from_str(&workload).unwrap();
    sim.clone().setup(move |world| world.write_as("test").create(object.clone()).map(drop)).check();
    let story = Search::new().run(&sim.at("1s", Step::apply(workload))).to_string();
    assert!(story.contains(r#"serviceaccount "web" not found"#), "{story}");
}

#[tokio::test]
async fn aggregated_roles_take_in_what_is_labelled_for_them() {
    let cluster = Cluster::builder().controllers().start();
    cluster.load(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{apiGroups: [example.com], resources: [widgets], verbs: [get]}], \
          metadata: {name: widgets, labels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}}",
    ).unwrap();
    let rules = cluster.with(|world| {
        world.get("clusterroles.rbac.authorization.k8s.io", "", "admin").unwrap()["rules"]
            .to_string()
    });
    assert!(rules.contains("widgets") && rules.contains("secrets"), "{rules}");
}

#[test]
fn a_run_refuses_to_skip_a_webhook_that_it_cannot_call() {
    let hook = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: a}, webhooks: [\
                {name: a.example.com, failurePolicy: Ignore, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: 'https://127.0.0.1:1'}, \
                 rules: [{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [secrets]}]}]}";
    let sim = Sim::new()
        .process("idle", |_| std::future::pending::<()>())
        .load(hook)
        .load("{apiVersion: v1, kind: Secret, metadata: {name: a}}");
    let story = Search::new().run(&sim.seeds(0)).to_string();
    assert!(story.contains("a webhook is called, and no process serves it"), "{story}");
}

#[rstest::rstest]
#[case::fine("self.?name.orValue('') != 'a' && self.list.all(it, it < 5)", 201, "")]
#[case::misspelt("self.nmae == 'a'", 422, "undefined field 'nmae'")]
#[case::mistyped("self.name == 1", 422, "no matching overload")]
#[case::unparsed("self.name ==", 422, "compilation failed")]
#[case::too_dear("self.list.all(a, self.list.all(b, a <= b))", 422, "cost exceeds budget")]
#[case::beyond_the_library("self.list.all(index, it, it > index)", 501, "does not model")]
#[tokio::test]
async fn a_rule_is_checked_when_its_crd_is_written(
    #[case] rule: &str,
    #[case] code: u16,
    #[case] message: &str,
) {
    let properties = json!({"name": {"type": "string"}, "list": {"type": "array", "items": {"type": "integer"}}});
    let schema = json!({"type": "object", "properties": properties, "x-kubernetes-validations": [{"rule": rule}]});
    let outcome = Cluster::new().load(&crate::api::crd(&[("v1", true, schema)], "None"));
    let (found, text) =
        outcome.map_or_else(|error| (error.code(), error.to_string()), |()| (201, String::new()));
    assert!(found == code && text.contains(message), "{found} {text}");
}
