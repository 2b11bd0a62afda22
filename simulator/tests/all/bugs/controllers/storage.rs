//! Resizing and freeing storage.

use serde_json::{Value, json};

use super::pass::{Pass, is_deleting, name};

pub(crate) fn stateful_set(replicas: u32, storage: &str) -> Value {
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": storage}}});
    json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": "db"}},
            "template": {"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "db", "image": "db:1"}]}},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        },
    })
}

fn storage(claim: &Value) -> &Value {
    &claim["spec"]["resources"]["requests"]["storage"]
}

async fn grow(pass: &Pass, size: &Value) -> kube::Result<()> {
    match pass
        .live("PersistentVolumeClaim", "data-db-0")
        .await?
        .filter(|claim| storage(claim).as_str() < size.as_str())
    {
        Some(claim) => {
            pass.patch(&claim, json!({"spec": {"resources": {"requests": {"storage": size}}}}))
                .await
        }
        None => Ok(()),
    }
}

/// A claim template is immutable, so a resize re-creates the StatefulSet.
pub(super) async fn resize(pass: &Pass, db: Option<&Value>, grow_first: bool) -> kube::Result<()> {
    let Some(size) = db.map(|db| &db["spec"]["setting"]) else { return Ok(()) };
    match pass.live("StatefulSet", "db").await? {
        None => pass.create(stateful_set(1, size.as_str().unwrap())).await,
        Some(set)
            if is_deleting(&set) || storage(&set["spec"]["volumeClaimTemplates"][0]) == size =>
        {
            Ok(())
        }
        Some(set) if grow_first => {
            grow(pass, size).await?;
            pass.delete(&set, true).await
        }
        Some(set) => {
            pass.delete(&set, true).await?;
            while grow(pass, size).await.is_err() {
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            }
            Ok(())
        }
    }
}

pub(super) async fn clean_up_by_name(pass: &Pass) -> kube::Result<()> {
    let live = pass.live("Db", "db").await?;
    let Some(db) = (if pass.fixed { live.as_ref() } else { pass.cached("Db", "db") }) else {
        return Ok(());
    };
    match (is_deleting(db), pass.live("StatefulSet", "db").await?) {
        (false, _) if db["metadata"]["finalizers"].is_null() => {
            pass.patch(db, json!({"metadata": {"finalizers": ["example.com/db"]}})).await
        }
        (false, None) => {
            let mut set = stateful_set(1, "1Gi");
            set["metadata"]["ownerReferences"] = json!([{"apiVersion": "example.com/v1", "kind": "Db", "name": "db", "uid": db["metadata"]["uid"]}]);
            pass.create(set).await
        }
        (false, Some(_)) => Ok(()),
        (true, Some(set)) => pass.delete(&set, false).await,
        (true, None) => pass.patch(db, json!({"metadata": {"finalizers": null}})).await,
    }
}

pub(super) async fn free_volumes(pass: &Pass) -> kube::Result<()> {
    let (Some(db), Some(set)) =
        (pass.live("Db", "db").await?, pass.live("StatefulSet", "db").await?)
    else {
        return Ok(());
    };
    let size = &db["spec"]["size"];
    if set["spec"]["replicas"] != *size {
        return pass.patch(&set, json!({"spec": {"replicas": size}})).await;
    }
    for claim in
        pass.unordered("PersistentVolumeClaim").into_iter().filter(|claim| !is_deleting(claim))
    {
        let (pod, ordinal) =
            (&name(claim)["data-".len()..], name(claim)["data-db-".len()..].parse().ok());
        if ordinal >= size.as_u64() && pass.cached("Pod", pod).map_or(pass.fixed, is_deleting) {
            pass.delete(claim, false).await?;
        }
    }
    Ok(())
}
