//! The manual shows what the table says.

use std::fmt::Write;

use super::words::{in_words, state};
use crate::model::{NodeState, node_state::WayBack};

const MANUAL: &str = include_str!("../../../../docs/architecture.md");

fn sample(name: &str) -> NodeState {
    state(&match name {
        "Kpr" | "Cleaning" => format!("{name} 0"),
        "Restarting" | "Configuring" => format!("{name} old AtRest"),
        _ => format!("{name} AtRest"),
    })
}

#[test]
fn the_diagram_has_the_usual_moves() {
    let mut diagram = String::from("```mermaid\nstateDiagram-v2\n");
    for (from, all) in NodeState::USUAL {
        all.iter().for_each(|to| writeln!(diagram, "  {from} --> {to}").unwrap());
    }
    assert!(MANUAL.contains(&(diagram.clone() + "```")), "docs/architecture.md needs:\n{diagram}");
}

#[test]
fn the_table_has_every_state() {
    let mut table = String::new();
    for (name, _) in NodeState::USUAL {
        let row = sample(name).row();
        let labels = match row.labels.profile {
            None if *name != "AtRest" => "as at rest".into(),
            None => "none".into(),
            Some(profile) => {
                let others = [
                    (row.labels.excludes_kube_proxy, ", no kube-proxy"),
                    (row.labels.cleans, ", clean-up"),
                ];
                others
                    .iter()
                    .filter(|it| it.0)
                    .fold(format!("`{}`", profile.label()), |text, it| text + it.1)
            }
        };
        let evidence = row.evidence.iter().map(<&str>::from).collect::<Vec<_>>().join("; ");
        let back =
            row.way_back.map_or("", |(WayBack::ToProxy(it) | WayBack::ToCilium(it))| it.name());
        writeln!(table, "| {name} | {labels} | {evidence} | {} | {back} |", in_words(row.timeout))
            .unwrap();
    }
    assert!(MANUAL.contains(&table), "docs/architecture.md needs:\n{table}");
}
