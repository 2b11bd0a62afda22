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

type Lines = BTreeMap<String, Vec<Timestamp>>;

pub(super) struct Meter {
    /// When each line came, such as `pod lost`.
    lines: Arc<Mutex<Lines>>,
    began: Instant,
    _outside: (Running, TempDir),
}

impl Meter {
    pub(super) fn start() -> Self {
        let lines: Arc<Mutex<Lines>> = Arc::default();
        let (listener, all) = (TcpListener::bind(COLLECTOR).unwrap(), lines.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let all = all.clone();
                thread::spawn(move || {
                    for line in BufReader::new(client).lines().map_while(Result::ok) {
                        all.lock().unwrap().entry(line).or_default().push(Timestamp::now());
                    }
                });
            }
        });
        let (mut call, folder) = (Command::new(tools::built("traffic")), TempDir::new().unwrap());
        call.args(["call", COLLECTOR, "outside=192.0.2.11:30080,192.0.2.12:30080"]);
        let outside = Running::start(&call, &folder.path().join("log"));
        Self { lines, began: Instant::now(), _outside: (outside, folder) }
    }

    pub(super) fn reset(&mut self) {
        self.lines.lock().unwrap().clear();
        self.began = Instant::now();
    }

    /// Prints what has happened since the last time.
    pub(super) fn print(&mut self, title: &str) {
        let lines = mem::take(&mut *self.lines.lock().unwrap());
        let seconds = mem::replace(&mut self.began, Instant::now()).elapsed().as_secs();
        let cells = CLIENTS.map(|client| {
            let [answered, lost, broken] = ["answered", "lost", "broken"]
                .map(|it| lines.get(&format!("{client} {it}")).map_or(0, Vec::len));
            assert!(answered + lost > 0, "nothing was heard from the client {client}");
            format!("{client} {lost} of {} lost, {broken} broken", answered + lost)
        });
        println!("{title}: {seconds} s; {}", cells.join("; "));
        // To be held against the nodes' Events and logs.
        for (line, times) in lines.iter().filter(|it| it.0.ends_with("lost")) {
            eprintln!("    {line} from {:.1} to {:.1}", times[0], times[times.len() - 1]);
        }
    }
}
