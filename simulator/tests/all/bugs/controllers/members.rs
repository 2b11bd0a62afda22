//! Retiring a member of a database, which must be decommissioned before its pod goes.

use serde_json::{Value, json};

use super::pass::{Pass, name};

fn ordinal(pod: &Value) -> u64 {
    name(pod)["db-".len()..].parse().unwrap()
}

fn is_retired(pod: &Value) -> bool {
    pod["metadata"]["annotations"]["decommissioned"].is_string()
}

pub(super) async fn scale(pass: &Pass, sorts: bool, finishes: bool) -> kube::Result<()> {
    let (Some(db), Some(set)) =
        (pass.live("Db", "db").await?, pass.live("StatefulSet", "db").await?)
    else {
        return Ok(());
    };
    let (size, replicas) =
        (db["spec"]["size"].as_u64().unwrap(), set["spec"]["replicas"].as_u64().unwrap());
    let mut pods = pass.unordered("Pod");
    if sorts {
        pods.retain(|pod| ordinal(pod) + 1 >= replicas);
        pods.sort_by_key(|pod| ordinal(pod));
    }
    let resize =
        async |replicas: u64| pass.patch(&set, json!({"spec": {"replicas": replicas}})).await;
    match pods.last() {
        // Once begun, a retirement is seen through, whatever the spec says by then.
        Some(last) if finishes && is_retired(last) => {
            if ordinal(last) < replicas {
                resize(ordinal(last)).await
            } else {
                Ok(())
            }
        }
        Some(last) if replicas > size && is_retired(last) => resize(replicas - 1).await,
        Some(last) if replicas > size => {
            pass.patch(last, json!({"metadata": {"annotations": {"decommissioned": "yes"}}})).await
        }
        _ if replicas < size => resize(size).await,
        _ => Ok(()),
    }
}
