//! Counting what the clients report.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
    mem,
    net::TcpListener,
    process::Command,
    sync::{Arc, Mutex},
    thread,
    time::Instant,
};

use k8s_openapi::jiff::Timestamp;
use reconvoy_tests::{Running, tools};
use tempfile::TempDir;

const COLLECTOR: &str = "192.0.2.1:9000";
const CLIENTS: [&str; 3] = ["pod", "outside", "daemon"];

pub(super) struct Meter {
    /// By line, such as `pod lost`.
    counts: Arc<Mutex<BTreeMap<String, u32>>>,
    began: Instant,
    _outside: (Running, TempDir),
}

impl Meter {
    pub(super) fn start() -> Self {
        let counts: Arc<Mutex<BTreeMap<String, u32>>> = Arc::default();
        let (listener, all) = (TcpListener::bind(COLLECTOR).unwrap(), counts.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (lines, all) =
                    (BufReader::new(client).lines().map_while(Result::ok), all.clone());
                thread::spawn(move || {
                    for line in lines {
                        // To be held against the nodes' Events and logs.
                        if line.ends_with("lost") {
                            eprintln!("{:.1}: {line}", Timestamp::now());
                        }
                        *all.lock().unwrap().entry(line).or_default() += 1;
                    }
                });
            }
        });
        let (mut call, folder) = (Command::new(tools::built("traffic")), TempDir::new().unwrap());
        call.args(["call", COLLECTOR, "outside=192.0.2.11:30080,192.0.2.12:30080"]);
        let outside = Running::start(&call, &folder.path().join("log"));
        Self { counts, began: Instant::now(), _outside: (outside, folder) }
    }

    pub(super) fn reset(&mut self) {
        self.counts.lock().unwrap().clear();
        self.began = Instant::now();
    }

    /// Prints what has happened since the last time.
    pub(super) fn print(&mut self, title: &str) {
        let counts = mem::take(&mut *self.counts.lock().unwrap());
        let seconds = mem::replace(&mut self.began, Instant::now()).elapsed().as_secs();
        let cells = CLIENTS.map(|client| {
            let [answered, lost, broken] = ["answered", "lost", "broken"]
                .map(|it| counts.get(&format!("{client} {it}")).copied().unwrap_or_default());
            assert!(answered + lost > 0, "nothing was heard from the client {client}");
            format!("{client} {lost} of {} lost, {broken} broken", answered + lost)
        });
        println!("{title}: {seconds} s; {}", cells.join("; "));
    }
}
