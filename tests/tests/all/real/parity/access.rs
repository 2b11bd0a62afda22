//! Roles, impersonation, reviews and tokens.

use serde_json::{Value, json};

use super::{ADMIN, Both, MAPS, config_map};

const ROBOT: &str = "system:serviceaccount:default:robot";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const ROLES: &str = "
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: own}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: robot}
rules:
  - {apiGroups: [''], resources: [configmaps], resourceNames: [own, new], verbs: [get, list, patch, update]}
  - {apiGroups: [apps], resources: ['*/scale'], verbs: ['*']}
  - {apiGroups: [''], resources: [namespaces], verbs: [get]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [create]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: ['system:heapster'], verbs: [bind]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: robot}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: robot}
subjects: [{kind: ServiceAccount, name: robot}]
";

#[tokio::test]
async fn roles_allow_and_refuse_the_same_requests() {
    let both = Both::start().await;
    both.load(ROLES).await;
    for (code, request, body) in [
        (200, format!("GET {MAPS}/own"), Value::Null),
        (403, format!("GET {MAPS}/other"), Value::Null),
        (403, format!("GET {MAPS}"), Value::Null),
        (200, format!("GET {MAPS}?fieldSelector=metadata.name%3Down"), Value::Null),
        (403, "GET /api/v1/configmaps".into(), Value::Null),
        (403, "GET /api/v1/namespaces/kube-system/configmaps/own".into(), Value::Null),
        (200, "GET /api/v1/namespaces/default".into(), Value::Null),
        (403, "GET /api/v1/namespaces/kube-system".into(), Value::Null),
        (200, format!("PATCH {MAPS}/own?fieldManager=robot"), config_map("own", json!({"a": "b"}))),
        (403, format!("DELETE {MAPS}/own"), Value::Null),
        (403, format!("DELETE {MAPS}"), Value::Null),
        (404, "GET /apis/apps/v1/namespaces/default/deployments/web/scale".into(), Value::Null),
        (403, "GET /apis/apps/v1/namespaces/default/deployments/web/status".into(), Value::Null),
        (403, "GET /apis/none.example.com/v1/things".into(), Value::Null),
        (200, "GET /apis".into(), Value::Null),
        (403, "GET /metrics".into(), Value::Null),
    ] {
        both.agree(code, ROBOT, &request, body, "/message").await;
    }
    // An apply that creates needs that right too.
    both.expect(
        403,
        ROBOT,
        &format!("PATCH {MAPS}/new?fieldManager=robot"),
        config_map("new", json!({})),
    )
    .await;

    let role = |verb: &str| json!({"metadata": {"name": verb}, "rules": [{"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["own"], "verbs": [verb]}]});
    let binding = |kind: &str, name: &str| json!({"metadata": {"generateName": "b"}, "roleRef": {"kind": kind, "name": name}});
    for (code, resource, body) in [
        (201, "roles", role("get")),
        (403, "roles", role("delete")),
        (403, "roles", role("*")),
        (201, "rolebindings", binding("Role", "robot")),
        (403, "rolebindings", binding("ClusterRole", "cluster-admin")),
        (201, "rolebindings", binding("ClusterRole", "system:heapster")),
        (404, "rolebindings", binding("ClusterRole", "none")),
    ] {
        both.expect(code, ROBOT, &format!("POST {RBAC}/namespaces/default/{resource}"), body).await;
    }

    let review = |kind: &str| format!("POST /apis/authorization.k8s.io/v1/{kind}");
    for (name, allowed) in [("own", true), ("other", false)] {
        let about =
            json!({"namespace": "default", "verb": "get", "resource": "configmaps", "name": name});
        for (user, kind, subject) in [
            (ROBOT, "selfsubjectaccessreviews", None),
            (ADMIN, "subjectaccessreviews", Some(ROBOT)),
        ] {
            let mut spec = json!({"spec": {"resourceAttributes": about}});
            subject.inspect(|it| spec["spec"]["user"] = json!(it));
            assert_eq!(
                both.agree(201, user, &review(kind), spec, "/status/allowed").await,
                allowed
            );
        }
    }
    both.expect(422, ADMIN, &review("subjectaccessreviews"), json!({"spec": {"user": "a"}})).await;
    let rules = both
        .expect(
            201,
            ROBOT,
            &review("selfsubjectrulesreviews"),
            json!({"spec": {"namespace": "kube-public"}}),
        )
        .await;
    assert_eq!(rules[0].body["status"]["resourceRules"], rules[1].body["status"]["resourceRules"]);
    for user in [ROBOT, "someone"] {
        both.agree(
            201,
            user,
            "POST /apis/authentication.k8s.io/v1/selfsubjectreviews",
            json!({}),
            "/status",
        )
        .await;
    }
}

#[tokio::test]
async fn a_token_stands_for_its_account_while_that_exists() {
    let both = Both::start().await;
    both.load(ROLES).await;
    let (account, reviews) = (
        "/api/v1/namespaces/default/serviceaccounts/robot",
        "/apis/authentication.k8s.io/v1/tokenreviews",
    );
    both.expect(
        422,
        ADMIN,
        &format!("POST {account}/token"),
        json!({"spec": {"expirationSeconds": 60}}),
    )
    .await;
    let issued = both
        .expect(
            201,
            ADMIN,
            &format!("POST {account}/token"),
            json!({"spec": {"audiences": ["vault"]}}),
        )
        .await;
    for (side, reply) in both.sides.iter().zip(issued) {
        let review = async |audience: &str| {
            let spec = json!({"token": reply.body["status"]["token"], "audiences": [audience]});
            side.create(reviews, json!({"spec": spec})).await["status"]["user"]["username"].clone()
        };
        assert_eq!((review("vault").await, review("other").await), (json!(ROBOT), Value::Null));
        side.delete(account, "Background").await;
        reconvoy_tests::eventually("the token is void", async || {
            review("vault").await.is_null().then_some(())
        })
        .await;
    }
}
