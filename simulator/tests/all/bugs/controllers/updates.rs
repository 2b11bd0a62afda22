//! Rolling out a change.

use serde_json::{Value, json};

use super::pass::{Pass, is_deleting};

pub(super) async fn reconfigure(pass: &Pass) -> kube::Result<()> {
    let (Some(db), Some(config)) =
        (pass.live("Db", "db").await?, pass.live("ConfigMap", "db").await?)
    else {
        return Ok(());
    };
    let (setting, pod) = (&db["spec"]["setting"], pass.live("Pod", "db").await?);
    let changed = config["data"]["setting"] != *setting;
    if changed {
        pass.patch(&config, json!({"data": {"setting": setting}})).await?;
    }
    let outdated = |pod: &Value| {
        if pass.fixed { pod["metadata"]["labels"]["setting"] != *setting } else { changed }
    };
    match pod {
        Some(pod) if outdated(&pod) && !is_deleting(&pod) => pass.delete(&pod, false).await,
        Some(_) => Ok(()),
        None => {
            let metadata =
                json!({"name": "db", "labels": pass.fixed.then(|| json!({"setting": setting}))});
            let container = json!({"name": "db", "image": "db:1", "envFrom": [{"configMapRef": {"name": "db"}}]});
            pass.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}})).await
        }
    }
}

pub(super) async fn update_when_ready(pass: &Pass) -> kube::Result<()> {
    let (Some(db), Some(deployment)) =
        (pass.live("Db", "db").await?, pass.live("Deployment", "db").await?)
    else {
        return Ok(());
    };
    let selector = json!({"kubernetes.io/os": db["spec"]["setting"]});
    if deployment["spec"]["template"]["spec"]["nodeSelector"] != selector
        && (pass.fixed || deployment["status"]["readyReplicas"] == 1)
    {
        pass.patch(
            &deployment,
            json!({"spec": {"template": {"spec": {"nodeSelector": selector}}}}),
        )
        .await?;
    }
    Ok(())
}
