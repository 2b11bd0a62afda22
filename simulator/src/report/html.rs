//! A self-contained timeline: a lane per process and node, and the diff of each write.
//!
//! The page has no script, so nothing that an object contains can run.

use std::fmt::Write;

use super::{Report, diff, escape, story};
use crate::world::journal::{Entry, Event};

/// Beyond this many, a page is more than a browser or a reader can take; the last are kept.
const MAX_ENTRIES: usize = 5000;
const MAX_LANES: usize = 40;

impl Report {
    /// One HTML page with the timeline of each report's story.
    pub fn html(reports: &[Self]) -> String {
        let sections: String =
            reports.iter().enumerate().map(|(index, it)| it.section(index)).collect();
        format!(
            "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>Reconvoy timeline</title>\n<style>{}</style>\n{sections}</html>\n",
            include_str!("timeline.css")
        )
    }

    fn section(&self, number: usize) -> String {
        let all = &self.story.entries;
        let broken = self.story.violation.iter().map(|it| Entry {
            number: usize::MAX,
            at: it.at,
            lane: if it.subject.contains('/') { String::new() } else { it.subject.clone() },
            event: Event::Fault(format!("{:?} is broken", it.invariant)),
        });
        let kept = all[all.len().saturating_sub(MAX_ENTRIES)..].iter().cloned();
        let entries: &[Entry] = &kept.chain(broken).collect::<Vec<_>>();
        let verdict = match (self.failures.first(), &self.story.violation) {
            (None, _) => format!("<p class=\"pass\">All {} runs passed.</p>", self.runs),
            (Some(first), shrunk) => format!(
                "<p class=\"fail\">{}</p><p>Seed {}, with {} fault(s). Replay: <code>{}</code></p>",
                escape(&shrunk.as_ref().unwrap_or(&first.violation).to_string()),
                first.seed,
                self.story.faults,
                escape(&first.replay),
            ),
        };
        let rows: String =
            entries.iter().enumerate().map(|(index, it)| row(it, number, index)).collect();
        format!(
            "<section><h1>{}</h1>{verdict}{}\
             <p class=\"key\"><i class=\"step\"></i>step <i class=\"fault\"></i>fault or violation \
             <i class=\"ours\"></i>write by a process <i class=\"other\"></i>other write \
             <i class=\"note\"></i>note. Idle time is shortened. Click a mark for its entry.</p>\
             <input type=\"checkbox\" id=\"all{number}\"><label for=\"all{number}\">List other writes too</label>\
             <div class=\"log\">{rows}</div></section>\n",
            escape(&self.scenario),
            self.lanes(entries, number),
        )
    }

    fn lanes(&self, entries: &[Entry], number: usize) -> String {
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

        let mut html = String::from("<div class=\"lanes\">");
        for (_, lane) in
            lanes.iter().enumerate().filter(|(rank, it)| *rank < MAX_LANES || subject == Some(it))
        {
            let (name, blamed) =
                if lane.is_empty() { ("cluster", false) } else { (*lane, subject == Some(lane)) };
            let class = if blamed { "lane blamed" } else { "lane" };
            write!(html, "<b>{}</b><div class=\"{class}\">", escape(name)).ok();
            for (index, entry) in
                entries.iter().enumerate().filter(|(_, entry)| entry.lane == *lane)
            {
                let (class, left, title) =
                    (class_of(entry), percent(index), escape(&story::text(entry)));
                let place = format!("href=\"#e{number}-{index}\" style=\"left:{left:.2}%\"");
                write!(html, "<a class=\"{class}\" {place} title=\"{} {title}\"></a>", entry.at)
                    .ok();
            }
            html += "</div>";
        }
        html += "<b></b><div class=\"axis\">";
        let mut free_from = 0.0;
        for (left, entry) in entries.iter().enumerate().map(|(index, it)| (percent(index), it)) {
            if left >= free_from {
                write!(html, "<span style=\"left:{left:.2}%\">{}</span>", entry.at).ok();
                free_from = left + 14.0;
            }
        }
        html + "</div></div>"
    }
}

fn class_of(entry: &Entry) -> &'static str {
    match &entry.event {
        Event::Write(change) if change.actor.is_process() => "ours",
        Event::Write(_) => "other",
        Event::Step(_) => "step",
        Event::Fault(_) => "fault",
        Event::Note(_) | Event::Life(_) => "note",
    }
}

fn row(entry: &Entry, number: usize, index: usize) -> String {
    let fields = match &entry.event {
        Event::Write(change) => diff::fields(change),
        _ => Vec::new(),
    };
    let cell = |value: &serde_json::Value| match value {
        serde_json::Value::Null => String::new(),
        serde_json::Value::String(text) => escape(text),
        other => escape(&other.to_string()),
    };
    let table: String = (fields.iter())
        .map(|it| {
            format!(
                "<tr><th>{}<td><del>{}</del><td><ins>{}</ins>",
                escape(&it.path),
                cell(&it.before),
                cell(&it.after)
            )
        })
        .collect();
    format!(
        "<details id=\"e{number}-{index}\" class=\"{}\"><summary><time>{}</time><b>{}</b>{}</summary><table>{table}</table></details>\n",
        class_of(entry),
        entry.at,
        escape(&entry.lane),
        escape(&story::text(entry)),
    )
}
