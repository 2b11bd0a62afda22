//! The public reports about what ends up in a workload.

use rstest::rstest;
use serde_json::{Value, json};

use super::{BASE, DEPLOYMENTS, Lab, OPT_IN, PROXY, env, wait, workload};

const SECRETS: &str = "/api/v1/namespaces/default/secrets";

const LOCAL: &str = "657dbe79.invalid,kubernetes,.default";

fn web(env: Value) -> Value {
    workload("Deployment", "web", env)
}

fn stored(kind: &str, name: &str, namespace: &str, data: Value) -> Value {
    let field = if kind == "Secret" { "stringData" } else { "data" };
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}, field: data})
}

fn both(name: &str, value: &str) -> [String; 2] {
    [format!("{name}={value}"), format!("{}={value}", name.to_lowercase())]
}

#[rstest]
#[case::p04(json!({"name": "no_proxy", "value": "web"}), "no_proxy=web")]
#[case::empty(json!({"name": "NO_PROXY", "value": ""}), "NO_PROXY=")]
#[case::p05(json!({"name": "NO_PROXY", "valueFrom": {"secretKeyRef": {"name": "mine", "key": "a"}}}), "NO_PROXY<-mine")]
#[tokio::test(start_paused = true)]
async fn the_users_value_wins_in_both_spellings(
    #[case] entry: Value,
    #[case] shown: &str,
    #[values("Patch", "Apply")] write: &str,
) {
    let lab = Lab::new(json!({"httpsProxy": PROXY, "write": write}), &[web(json!([entry]))]).await;
    let (mut found, mut wanted) = (
        env(&lab.get("web").await, 0),
        [&both("HTTPS_PROXY", PROXY)[..], &[shown.into()]].concat(),
    );
    found.sort();
    wanted.sort();
    assert_eq!(found, wanted);
    let remark = json!({"name": "Deployment default/web", "reason": "Overridden", "message": "it sets app/NO_PROXY itself"});
    assert_eq!(lab.status().await["workloadRemarks"], json!([remark]));
    assert!(lab.events().await.contains("Overridden"));
    lab.set(Value::Null).await;
    assert_eq!(
        env(&lab.get("web").await, 0),
        [shown],
        "P24: removal leaves no empty value, and keeps the user's"
    );
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn a_value_set_over_ours_or_imported_is_the_users(
    #[values("Patch", "Apply")] write: &str,
    #[values("mine", "")] value: &str,
) {
    let mut manifest = web(Value::Null);
    manifest["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"prefix": "no_", "secretRef": {"name": "extra"}}]);
    let lab = Lab::new(json!({"httpsProxy": PROXY, "write": write}), &[manifest]).await;
    let patch = json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "env": [{"name": "HTTPS_PROXY", "value": value}]}]}}}});
    lab.rest
        .send(
            "PATCH",
            &format!("{DEPLOYMENTS}/web?fieldManager=kubectl-set"),
            "strategic-merge-patch+json",
            &patch,
        )
        .await;
    wait(5).await;
    lab.apply(&stored("Secret", "extra", "default", json!({"proxy": "web"}))).await;
    assert_eq!(env(&lab.get("web").await, 0), [format!("HTTPS_PROXY={value}")]);
}

#[tokio::test(start_paused = true)]
async fn p04_p06_a_workload_adds_and_omits_entries() {
    let mut manifest = web(Value::Null);
    manifest["metadata"]["annotations"] =
        json!({"reconvoy.dev/no-proxy": "web", "reconvoy.dev/no-proxy-omit": "ipv6"});
    let lab =
        Lab::new(json!({"httpsProxy": PROXY, "noProxy": ["fd00:96::/112"]}), &[manifest]).await;
    assert_eq!(
        env(&lab.get("web").await, 0)[2..],
        both("NO_PROXY", &format!("{BASE},web,{LOCAL}"))
    );
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn p12_p13_p14_p21_six_variables_go_in_front_and_stay(
    #[values("Patch", "Apply")] write: &str,
) {
    let own = json!([{"name": "Z", "value": "1"}, {"name": "A", "value": "$(Z) $(HTTPS_PROXY)"}]);
    let lab = Lab::new(
        json!({"httpProxy": PROXY, "httpsProxy": PROXY, "noProxy": ["y", "x"], "write": write}),
        &[web(own)],
    )
    .await;
    let first = lab.get("web").await;
    let ours = [
        both("HTTP_PROXY", PROXY),
        both("HTTPS_PROXY", PROXY),
        both("NO_PROXY", &format!("{BASE},x,y,{LOCAL}")),
    ]
    .concat();
    assert_eq!(env(&first, 0), [ours, vec!["Z=1".into(), "A=$(Z) $(HTTPS_PROXY)".into()]].concat());
    assert_eq!(first["metadata"]["generation"], 2);
    lab.set(json!({"noProxy": ["x; Y"]})).await;
    lab.rest.add_node("another").await;
    wait(5).await;
    assert_eq!(lab.get("web").await, first);
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn p05_p15_p16_credentials_travel_by_secret_and_rotate_once(
    #[values("Patch", "Apply")] write: &str,
) {
    let login = |password| {
        stored(
            "Secret",
            "login",
            "kube-system",
            json!({"username": "svc@corp", "password": password}),
        )
    };
    let proxy =
        json!({"httpsProxy": PROXY, "write": write, "credentialsSecretRef": {"name": "login"}});
    let lab = Lab::new(proxy, &[login("pa$$word#\n"), web(Value::Null)]).await;
    assert_eq!(env(&lab.get("web").await, 0)[0], format!("HTTPS_PROXY={PROXY}"));
    assert_eq!(
        (lab.status().await["workloads"].take(), lab.rest.list(SECRETS).await),
        (json!({"CredentialsWithheld": 1}), vec![])
    );

    lab.set(json!({"credentialNamespaces": {"matchLabels": {"kubernetes.io/metadata.name": "default"}}})).await;
    let copy = async || {
        let [copy] = &lab.rest.list(SECRETS).await[..] else { panic!("there must be one copy") };
        let secret: k8s_openapi::api::core::v1::Secret =
            serde_json::from_value(copy.clone()).unwrap();
        assert_eq!(
            env(&lab.get("web").await, 0)[0],
            format!("HTTPS_PROXY<-{}", secret.metadata.name.unwrap())
        );
        String::from_utf8(secret.data.unwrap()["HTTPS_PROXY"].0.clone()).unwrap()
    };
    assert_eq!(copy().await, "http://svc%40corp:pa$$word%23@proxy.example.com:3128");
    lab.apply(&login("s3cret")).await;
    wait(60).await;
    assert!(copy().await.contains(":s3cret@"));
    assert_eq!(lab.get("web").await["metadata"]["generation"], 4);

    lab.set(json!({"credentialsSecretRef": null, "httpsProxy": "http://svc%40corp:s3cret%21@proxy.example.com:3128"})).await;
    wait(60).await;
    assert_eq!(
        copy().await,
        "http://svc%40corp:s3cret%21@proxy.example.com:3128",
        "P17: %40 is untouched"
    );
    let mut network = lab.rest.get(super::NETWORK).await.unwrap();
    network["spec"].take();
    let shown = format!("{network}{}{}", lab.get("web").await, lab.events().await);
    assert!(!shown.contains("s3cret") && shown.contains("http://***@proxy.example.com:3128"));

    lab.set(json!({"httpsProxy": PROXY})).await;
    wait(60).await;
    assert_eq!(
        (&env(&lab.get("web").await, 0)[0], lab.rest.list(SECRETS).await),
        (&format!("HTTPS_PROXY={PROXY}"), vec![])
    );
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn p19_init_containers_and_cron_jobs_are_covered_and_a_job_is_reported(
    #[values("Patch", "Apply")] write: &str,
) {
    let pod = json!({"restartPolicy": "Never", "initContainers": [{"name": "fetch", "image": "a"}], "containers": [{"name": "run", "image": "a"}]});
    let batch = |kind, spec| json!({"apiVersion": "batch/v1", "kind": kind, "metadata": {"name": "a", "annotations": {OPT_IN: "fetch, typo"}}, "spec": spec});
    let job = json!({"template": {"spec": pod}});
    let objects = [
        batch("CronJob", json!({"schedule": "@daily", "jobTemplate": {"spec": job}})),
        batch("Job", job),
    ];
    let lab = Lab::new(json!({"httpsProxy": PROXY, "write": write}), &objects).await;
    let cron_job = lab.rest.get("/apis/batch/v1/namespaces/default/cronjobs/a").await.unwrap();
    let pod = &cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"];
    assert!(
        pod["initContainers"][0]["env"][0]["value"] == PROXY
            && pod["containers"][0]["env"].is_null()
    );
    assert_eq!(lab.status().await["workloads"], json!({"Immutable": 1, "UnknownContainer": 1}));
}

#[rstest]
#[tokio::test(start_paused = true)]
async fn p20_every_selected_container_mounts_the_ca_with_the_public_roots(
    #[values("Patch", "Apply")] write: &str,
) {
    let ca = |body| {
        stored(
            "ConfigMap",
            "ca",
            "kube-system",
            json!({"ca-bundle.crt": format!("-----BEGIN CERTIFICATE-----\n{body}")}),
        )
    };
    let mut manifest = web(Value::Null);
    manifest["spec"]["template"]["metadata"]["annotations"][OPT_IN] = json!("*");
    let lab = Lab::new(
        json!({"httpsProxy": PROXY, "write": write, "trustedCA": {"name": "ca"}}),
        &[ca("first"), manifest],
    )
    .await;
    lab.apply(&ca("second")).await;
    wait(60).await;
    let (web, maps) = (lab.get("web").await, "/api/v1/namespaces/default/configmaps");
    let (pod, [copy]) = (&web["spec"]["template"]["spec"], &lab.rest.list(maps).await[..]) else {
        panic!("there must be one copy")
    };
    let bundle = copy["data"]["ca-bundle.crt"].as_str().unwrap();
    assert!(bundle.contains("\nsecond\n") && bundle.matches("BEGIN CERTIFICATE").count() > 100);
    assert_eq!(
        (&pod["volumes"][0]["configMap"]["name"], &web["metadata"]["generation"]),
        (&copy["metadata"]["name"], &json!(3))
    );
    for container in 0..2 {
        assert_eq!(pod["containers"][container]["volumeMounts"][0]["readOnly"], true);
        assert!(env(&web, container).contains(&"SSL_CERT_FILE=/etc/proxy-ca/ca-bundle.crt".into()));
    }
    lab.rest.delete(super::NETWORK, "Background").await;
    lab.rest.until_gone(super::NETWORK).await;
    assert!(
        lab.rest.list(maps).await.is_empty()
            && !lab.get("web").await["spec"].to_string().contains("proxy-ca")
    );
}

#[tokio::test(start_paused = true)]
async fn p23_a_writer_that_keeps_undoing_us_is_named_and_left_alone() {
    let lab = Lab::new(json!({"httpsProxy": PROXY}), &[web(Value::Null)]).await;
    let sync = async |manifest: &Value| {
        lab.rest
            .send("PUT", &format!("{DEPLOYMENTS}/web?fieldManager=argocd"), "json", manifest)
            .await;
        wait(5).await;
        lab.get("web").await
    };
    let mut stripped = lab.get("web").await;
    stripped["spec"]["template"]["metadata"]["annotations"] = json!({OPT_IN: "app"});
    assert_eq!(
        sync(&stripped).await["spec"],
        stripped["spec"],
        "losing our annotation alone restarts nothing"
    );
    let mut manifest = web(Value::Null);
    for (round, injected) in [true, true, false, false].into_iter().enumerate() {
        manifest["metadata"]["labels"] = json!({"sync": round.to_string()});
        assert_eq!(!env(&sync(&manifest).await, 0).is_empty(), injected);
    }
    assert!(
        lab.status().await["workloadRemarks"][0]["message"]
            .as_str()
            .unwrap()
            .contains("\"argocd\"")
    );
    wait(300).await;
    assert!(!env(&lab.get("web").await, 0).is_empty(), "it tries again later");
}

#[tokio::test(start_paused = true)]
async fn p24_a_source_that_cannot_be_read_changes_nothing() {
    let lab = Lab::new(json!({"httpsProxy": PROXY}), &[web(Value::Null)]).await;
    let injected = lab.get("web").await;
    lab.rest
        .delete(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/proxies.config.openshift.io",
            "Background",
        )
        .await;
    for (change, cause) in [
        (
            json!({"credentialsSecretRef": {"name": "lost"}}),
            "Secret kube-system/lost does not exist",
        ),
        (json!({"credentialsSecretRef": null, "httpsProxy": "http://a b"}), "is not a proxy's URL"),
        (json!({"httpsProxy": null, "from": "openshift"}), "install its CRD"),
    ] {
        lab.set(change).await;
        assert!(
            lab.status().await.to_string().contains(cause) && lab.get("web").await == injected,
            "{cause}"
        );
    }
}

/// A CronJob's Job is no workload of ours, and a finished Job may stay for years.
#[tokio::test(start_paused = true)]
async fn a_job_keeps_its_copy_until_it_has_finished() {
    let mount = json!({"volumes": [{"name": "proxy-ca", "configMap": {"name": "proxy-ca-old"}}], "restartPolicy": "Never"});
    let mut job = workload("Job", "job", Value::Null);
    let owner = json!({"apiVersion": "batch/v1", "kind": "CronJob", "name": "a", "uid": "1"});
    json_patch::merge(
        &mut job,
        &json!({"apiVersion": "batch/v1", "metadata": {"ownerReferences": [owner]}, "spec": {"selector": null, "template": {"spec": mount}}}),
    );
    let copy = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "proxy-ca-old", "labels": {"reconvoy.dev/proxy-env": "copy"}}});
    let lab = Lab::new(json!({"httpsProxy": PROXY}), &[job, copy]).await;
    let is_kept =
        async || lab.rest.get("/api/v1/namespaces/default/configmaps/proxy-ca-old").await.is_some();
    assert!(is_kept().await);
    let conditions = ["FailureTarget", "Failed"].map(|it| json!({"type": it, "status": "True"}));
    let status = json!({"status": {"startTime": "2030-01-01T00:00:00Z", "conditions": conditions}});
    lab.rest.merge("/apis/batch/v1/namespaces/default/jobs/job/status", status).await;
    wait(40).await;
    assert!(!is_kept().await);
}
