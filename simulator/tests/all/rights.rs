//! Processes that are held to roles, and the report of what they used.

use k8s_openapi::api::core::v1::{ConfigMap, Node, Secret};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use reconvoy_sim::{Catalog, Cluster, Process, Search, Sim, User};

const ROBOT: &str = "system:serviceaccount:default:robot";

fn roles(verbs: &str) -> String {
    format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: robot}}, \
           rules: [{{apiGroups: [''], resources: [configmaps], verbs: [{verbs}]}}]}}\n---\n\
         {{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: robot}}, \
           roleRef: {{kind: Role, name: robot}}, subjects: [{{kind: ServiceAccount, name: robot}}]}}"
    )
}

async fn greet(process: Process) -> Result<(), kube::Error> {
    let mut wanted = ConfigMap::default();
    wanted.metadata.name = Some("hello".into());
    let maps = Api::<ConfigMap>::default_namespaced(process.client());
    maps.patch("hello", &PatchParams::apply("greeter"), &Patch::Apply(wanted)).await?;
    std::future::pending().await
}

fn greeter(verbs: &str) -> Sim {
    Sim::new()
        .load(roles(verbs))
        .process("greeter", greet)
        .runs_as("greeter", "default/robot".parse().unwrap())
        .seeds(3)
}

#[test]
fn a_report_says_which_rights_were_used_and_which_never() {
    let report = Search::new().run(&greeter("create, patch, delete"));
    assert!(report.passed(), "{report}");
    assert_eq!(
        report.rights().used(ROBOT),
        ["create configmaps in default", "patch configmaps in default"]
    );
    assert_eq!(report.rights().unused(ROBOT), ["delete configmaps in default"]);
    assert!(
        report.to_string().contains("  never needed: delete configmaps in default\n"),
        "{report}"
    );
}

#[test]
fn a_missing_right_fails_the_run_and_is_named() {
    let report = Search::new().run(&greeter("patch"));
    let violation = &report.failures()[0].violation;
    assert_eq!((&*violation.invariant, &*violation.subject), ("has-rights", "greeter"));
    assert!(violation.message.contains(r#"cannot create resource "configmaps""#), "{violation}");
}

#[test]
fn a_program_that_a_process_runs_has_only_its_rights() {
    let install = |process: Process| async move {
        let name = process.name().to_owned();
        let secret = serde_json::json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "release"}});
        process
            .effect("helm", move |world, reply| {
                reply.send(world.write_as("helm").for_process(&name).create(secret).is_ok())
            })
            .await;
        std::future::pending::<()>().await
    };
    let sim = Sim::new()
        .process("installer", install)
        .runs_as("installer", User::service_account("default", "robot"))
        .seeds(0);
    assert_eq!(Search::new().run(&sim).rights().lacked(ROBOT), ["create secrets in default"]);
}

#[test]
fn a_scenario_file_names_an_account_or_is_told_how_to() {
    let catalog = Catalog::new().program("greeter", greet);
    let file = |account: &str| {
        format!(
            "version: 1\nname: a\nprocesses:\n  - {{name: a, runs: greeter, serviceAccount: {account}}}"
        )
    };
    assert!(!Search::new().run(&catalog.parse(&file("default/robot")).unwrap().seeds(0)).passed());
    let mistake = catalog.parse(&file("robot")).err().unwrap().to_string();
    assert!(mistake.contains("line 4") && mistake.contains("namespace/name"), "{mistake}");
}

#[tokio::test]
async fn a_right_ends_with_its_binding_and_only_the_entitled_may_impersonate() {
    let cluster = Cluster::new();
    cluster.load(&roles("list")).unwrap();
    let client = cluster.as_user(User::service_account("default", "robot")).client();
    let maps = Api::<ConfigMap>::default_namespaced(client.clone());
    maps.list(&Default::default()).await.unwrap();
    let posing = http::Request::get("/api/v1/secrets")
        .header("impersonate-user", "a")
        .header("impersonate-group", "system:masters");
    assert_eq!(client.send(posing.body(Vec::new().into()).unwrap()).await.unwrap().status(), 403);
    cluster.load(&roles("get")).unwrap();
    assert!(maps.list(&Default::default()).await.is_err());
}

#[tokio::test]
async fn a_kubelet_reads_only_its_own_node_and_what_its_pods_name() {
    let cluster = Cluster::builder().nodes(2).start();
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {nodeName: node-1, imagePullSecrets: [{name: own}], containers: [{name: a, image: a}]}}";
    cluster.load(pod).unwrap();
    let client = cluster.as_user(User::node("node-1")).client();
    let (nodes, secrets) =
        (Api::<Node>::all(client.clone()), Api::<Secret>::default_namespaced(client));
    let allowed = [
        nodes.get_opt("node-1").await.is_ok(),
        nodes.get_opt("node-2").await.is_ok(),
        secrets.get_opt("own").await.is_ok(),
        secrets.get_opt("other").await.is_ok(),
    ];
    assert_eq!(allowed, [true, false, true, false]);
}
