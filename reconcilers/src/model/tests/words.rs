//! Tables of cases in words. A case starts from a cluster in which all is well, and names what differs.

use std::fmt::Debug;

use serde_json::json;

use crate::model::{course::Abandoned, *};

/// Checks each line of a table: columns between bars, and last the answer. `..` skips words.
#[track_caller]
pub(super) fn check<const N: usize>(table: &str, answer: impl Fn([&str; N]) -> String) {
    let rows = table.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
    let wrong = rows.filter_map(|row| {
        let mut columns: Vec<_> = row.split('|').map(str::trim).collect();
        let (wanted, given) = (columns.pop().unwrap(), answer(columns.try_into().unwrap()));
        let fits = match wanted.split_once(" .. ") {
            Some((start, part)) => given.starts_with(start) && given.contains(part),
            None => given == wanted,
        };
        (!fits).then(|| format!("{row}, and not {given}"))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// A value's variants and contents, without punctuation and the names of fields.
pub(super) fn in_words(value: impl Debug) -> String {
    let text = format!("{value:?}");
    let words = text.split([' ', ',', '(', ')', '{', '}', '[', ']', '"']);
    let kept = words.filter(|it| !it.ends_with(':') && !["", "Some", "None"].contains(it));
    kept.collect::<Vec<_>>().join(" ")
}

pub(super) fn state(text: &str) -> NodeState {
    let (name, rest) = text.split_once(' ').unwrap_or((text, ""));
    let (first, others) = rest.split_once(' ').unwrap_or((rest, ""));
    let pod = ["old", "none"].contains(&first).then_some(first);
    let fields = match name {
        "AtRest" | "Late" | "Overlap" | "Sweeping" | "Readmitting" | "StartingProxy" => {
            return serde_json::from_value(json!(name)).unwrap();
        }
        "Kpr" | "Cleaning" => json!({"round": rest.parse::<u32>().unwrap()}),
        "Restarting" => json!({"replace": [first], "from": state(others)}),
        "Configuring" => json!({"settings": first, "from": state(others)}),
        "Draining" | "Soaking" => json!({"from": state(rest), "then": state(rest)}),
        _ => json!({"replace": pod, "slot": rest.ends_with("true"), "generation": 1}),
    };
    serde_json::from_value(json!({name: fields})).unwrap()
}

pub(super) fn stage(name: &str) -> Stage {
    serde_json::from_value(json!(name)).unwrap()
}

/// The words of a case. Each must be asked for, so that a misspelt one cannot go unnoticed.
pub(super) struct Words<'a>(Vec<&'a str>);

impl<'a> Words<'a> {
    pub(super) fn of(text: &'a str) -> Self {
        Self(text.split_whitespace().collect())
    }

    pub(super) fn take(&mut self, word: &str) -> bool {
        self.0.extract_if(.., |it| *it == word).count() > 0
    }

    pub(super) fn pick<T, const N: usize>(&mut self, choices: [(&str, T); N]) -> Option<T> {
        choices.into_iter().find(|(word, _)| self.take(word)).map(|(_, value)| value)
    }

    pub(super) fn wishes(&mut self) -> Wishes {
        Wishes {
            generation: if self.take("edited") { 2 } else { 1 },
            kube_proxy: self.pick([("wanted", true), ("unwanted", false)]),
            on_host: self.take("on-host"),
            cni: self
                .pick([("external", Cni::External), ("no-cni", Cni::Unnamed)])
                .unwrap_or(Cni::Cilium),
            has_features: self.take("features"),
            has_canaries: self.take("canaries"),
            proof: self
                .pick([("waived", Proof::Waived), ("no-image", Proof::Impossible)])
                .unwrap_or_default(),
            drains: !self.take("no-drain"),
            paused: self.take("paused"),
            frozen: self.take("frozen"),
        }
    }

    pub(super) fn course(&mut self, name: &str) -> Course {
        let stage = stage(name);
        let abandoned = Abandoned { why: "it crashes".into(), generation: 1 };
        let change = Reconfiguration {
            stamp: "new".into(),
            cleans: !self.take("same-mode"),
            bridged: !self.take("unbridged"),
            self_cleaning: self.take("self-cleaning"),
            earlier: Some(Earlier { settings: json!("earlier"), stamp: "old".into() }),
            abandoned: self.take("abandoned").then_some(abandoned),
        };
        Course {
            stage,
            steered: stage.placement() != Placement::Everywhere && !self.take("unsteered"),
            round: self.take("intrusion").into(),
            verified: 0,
            reconfiguration: (stage == Stage::Reconfiguring).then_some(change),
        }
    }

    pub(super) fn orders(&mut self, stage: &str) -> Orders {
        let prepared = !self.take("unprepared");
        Orders {
            course: self.course(stage),
            wishes: self.wishes(),
            prepared,
            has_profiles: !self.take("no-profiles"),
            delivered: !self.take("undelivered"),
            has_daemon_set: !self.take("no-daemon-set"),
            restarts_kube_proxy: self.take("restarts-proxy"),
            may_start: prepared && !self.take("may-not-start"),
            lacks_operator: self.take("no-operator"),
            workers_first: self.take("workers-first"),
        }
    }

    /// The words that nothing has asked for.
    pub(super) fn end(self) {
        assert_eq!(self.0, [""; 0]);
    }
}
