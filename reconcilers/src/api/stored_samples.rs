//! Every state that a release has stored must open in each later one. Lines are only ever added to
//! the samples: an annotation's name after `state.`, and its value.

use reconvoy::{Machine, State};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Custody, StoredCourse};
use crate::model::{Course, Failure, NodeState};

const SAMPLES: &str = include_str!("../../../tests/fixtures/stored/states.txt");

fn samples(name: &str) -> impl Iterator<Item = &str> {
    SAMPLES.lines().filter_map(move |line| line.strip_prefix(name)?.strip_prefix(' '))
}

fn opens_each_state<S: State>() {
    let read = |text| json!(Machine::<S>::read(Some(text)).unwrap().state());
    let opened: Vec<_> = samples(S::NAME).map(read).collect();
    for (_, state) in S::TRANSITIONS {
        let is_sampled = opened.iter().any(|it| it == state || it.get(state).is_some());
        assert!(is_sampled, "add a sample of {state}");
    }
}

#[test]
fn every_state_has_a_sample_that_opens() {
    opens_each_state::<NodeState>();
    opens_each_state::<StoredCourse>();
}

#[test]
fn stored_records_open_whole() {
    opens_whole::<Course>("course");
    opens_whole::<Custody>("custody");
    opens_whole::<Failure>("failure");
}

fn opens_whole<T: Serialize + DeserializeOwned>(name: &str) {
    let records: Vec<Value> = samples(name).map(|it| it.parse().unwrap()).collect();
    assert!(!records.is_empty());
    for record in records {
        let value = record.get("value").unwrap_or(&record);
        assert_eq!(&json!(T::deserialize(value).unwrap()), value);
    }
}

#[test]
fn both_records_of_version_1_make_one_course() {
    let rest: Course = serde_json::from_value(
        json!({"steered": true, "round": 2, "verified": 1, "reconfiguration": null}),
    )
    .unwrap();
    let stage = Machine::<StoredCourse>::read(Some(r#"{"version":1,"state":"Nodes"}"#)).unwrap();
    let whole = StoredCourse::of(stage.state().open(Some(rest.clone())));
    assert_eq!((whole.stored_version(), json!(whole)), (2, json!({"Nodes": rest})));
    assert_eq!(StoredCourse::deserialize(json!(whole)).unwrap(), whole);
    assert_eq!(whole.open(Some(Course::default())), whole.open(None));

    let at_rest =
        StoredCourse::of(StoredCourse::Stage(crate::model::Stage::Proxy).open(Some(rest)));
    assert_eq!((at_rest.stored_version(), json!(at_rest)), (1, json!("Proxy")));
}
