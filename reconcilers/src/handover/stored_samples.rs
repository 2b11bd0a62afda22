//! Every state that a release has stored must open in each later one. Lines are only ever added to
//! the samples: an annotation's name after `state.`, and its value.

use std::fmt::Debug;

use reconvoy::{Machine, State};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Failure, NodeState, Stage, plan::Course};
use crate::cilium::custody::Custody;

const SAMPLES: &str = include_str!("../../../tests/fixtures/stored/states.txt");

fn samples(name: &str) -> impl Iterator<Item = &str> {
    SAMPLES.lines().filter_map(move |line| line.strip_prefix(name)?.strip_prefix(' '))
}

fn opens_each_state<S: State + Debug>() {
    let read = |text| format!("{:?}", Machine::<S>::read(Some(text)).unwrap().state());
    let opened: Vec<_> = samples(S::NAME).map(read).collect();
    for (_, state) in S::TRANSITIONS {
        let is_sampled = opened.iter().any(|it| it.split(' ').next() == Some(state));
        assert!(is_sampled, "add a sample of {state}");
    }
}

#[test]
fn every_state_has_a_sample_that_opens() {
    opens_each_state::<NodeState>();
    opens_each_state::<Stage>();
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
