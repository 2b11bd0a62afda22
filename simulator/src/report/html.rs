//! A self-contained timeline: a lane per process and node, and the diff of each write.
//!
//! The page has no script, so nothing that an object contains can run.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::Value;

use super::{Report, story};
use crate::{
    diff,
    world::journal::{Entry, Event},
};

/// Beyond this many, a page is more than a browser or a reader can take; the last are kept.
const MAX_ENTRIES: usize = 5000;
const MAX_LANES: usize = 40;
const KEY: [(&str, &str); 5] = [
    ("step", "step"),
    ("fault", "fault or violation"),
    ("ours", "write by a process"),
    ("other", "other write"),
    ("note", "note."),
];

impl Report {
    /// One HTML page with the timeline of each report's story.
    pub fn html(reports: &[Self]) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Reconvoy timeline" }
                style { (PreEscaped(include_str!("timeline.css"))) }
                @for (number, report) in reports.iter().enumerate() { (report.section(number)) }
            }
        };
        page.into_string()
    }

    fn section(&self, number: usize) -> Markup {
        let all = &self.story.entries;
        let broken = self.story.violation.iter().map(|it| Entry {
            number: usize::MAX,
            at: it.at,
            lane: if it.subject.contains('/') { String::new() } else { it.subject.clone() },
            event: Event::Fault(format!("{:?} is broken", it.invariant)),
        });
        let kept = all[all.len().saturating_sub(MAX_ENTRIES)..].iter().cloned();
        let entries: &[Entry] = &kept.chain(broken).collect::<Vec<_>>();
        html! { section {
            h1 { (self.scenario) }
            @if let Some(first) = self.failures.first() {
                p.fail { (self.story.violation.as_ref().unwrap_or(&first.violation)) }
                p {
                    "Seed " (first.seed) ", with " (self.story.faults) " fault(s). Replay: "
                    code { (first.replay) }
                }
            } @else {
                p.pass { "All " (self.runs) " runs passed." }
            }
            (self.lanes(entries, number))
            p.key {
                @for (class, meaning) in KEY { i class=(class) {} (meaning) " " }
                "Idle time is shortened. Click a dot for its entry."
            }
            input type="checkbox" id={ "all" (number) };
            label for={ "all" (number) } { "List other writes too" }
            div.log { @for (index, entry) in entries.iter().enumerate() { (row(entry, number, index)) } }
        } }
    }

    fn lanes(&self, entries: &[Entry], number: usize) -> Markup {
        // A second of waiting is worth seeing; ten minutes of it are not worth more.
        let mut positions = vec![0.0];
        for pair in entries.windows(2) {
            let gap = pair[1].at.since(pair[0].at).as_secs_f64().min(3.0);
            positions.push(positions[positions.len() - 1] + 0.05 + gap);
        }
        let percent =
            |index: usize| positions[index] * 100.0 / positions[positions.len() - 1].max(1.0);
        let subject = self.story.violation.as_ref().map(|it| it.subject.as_str());
        let mut lanes: Vec<_> = entries.iter().map(|entry| entry.lane.as_str()).collect();
        lanes.sort_by_key(|lane| (lane.starts_with("node-"), lane.len(), *lane));
        lanes.dedup();

        let shown =
            lanes.iter().enumerate().filter(|(rank, it)| *rank < MAX_LANES || subject == Some(it));
        let left = |index: usize| format!("left:{:.2}%", percent(index));
        let mut ticks: Vec<usize> = Vec::new();
        for index in 0..entries.len() {
            if ticks.last().is_none_or(|last| percent(index) >= percent(*last) + 14.0) {
                ticks.push(index);
            }
        }
        html! { div.lanes {
            @for (_, lane) in shown {
                b { (if lane.is_empty() { "cluster" } else { lane }) }
                div.lane.blamed[!lane.is_empty() && subject == Some(lane)] {
                    @for (index, entry) in entries.iter().enumerate().filter(|it| it.1.lane == *lane) {
                        a class=(class_of(entry)) href={ "#e" (number) "-" (index) } style=(left(index))
                            title={ (entry.at) " " (story::text(entry)) } {}
                    }
                }
            }
            b {}
            div.axis { @for index in ticks { span style=(left(index)) { (entries[index].at) } } }
        } }
    }
}

fn class_of(entry: &Entry) -> &'static str {
    match &entry.event {
        Event::Write(change) if change.actor.is_process() => "ours",
        Event::Write(_) => "other",
        Event::Step(_) => "step",
        Event::Fault(_) => "fault",
        Event::Note(_) | Event::Life(_) | Event::Refusal(_) | Event::Log(_) => "note",
    }
}

fn row(entry: &Entry, number: usize, index: usize) -> Markup {
    let fields = match &entry.event {
        Event::Write(change) => diff::fields(change),
        _ => Vec::new(),
    };
    let cell = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    html! { details id={ "e" (number) "-" (index) } class=(class_of(entry)) {
        summary { time { (entry.at) } b { (entry.lane) } (story::text(entry)) }
        table { @for field in fields {
            tr { th { (field.path) } td { del { (cell(&field.before)) } } td { ins { (cell(&field.after)) } } }
        } }
    } }
}
