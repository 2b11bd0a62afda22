//! Child processes that cannot outlive their test.

use std::{
    fs::File,
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
};

use crate::{eventually, tools};

/// A process that is killed when this is dropped, or when the test's thread dies without that.
pub struct Running {
    child: Child,
    log: PathBuf,
}

impl Running {
    pub fn start(command: &Command, log: &Path) -> Self {
        let file = File::options().create(true).append(true).open(log).unwrap();
        let mut tied = Command::new("setpriv");
        tied.args(["--pdeathsig", "KILL"]).arg(command.get_program()).args(command.get_args());
        tied.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        tied.current_dir(log.parent().unwrap())
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file);
        Self { child: tied.spawn().expect("setpriv, from util-linux"), log: log.into() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn output(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// Sends SIGTERM, and waits for the end.
    pub async fn terminate(mut self) -> ExitStatus {
        tools::run(Command::new("sh").args(["-c", &format!("kill -TERM {}", self.child.id())]));
        eventually("the process has ended", async || self.child.try_wait().unwrap()).await
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            let output = self.output();
            let last: Vec<_> = output
                .lines()
                .rev()
                .filter(|line| !line.starts_with("raft") && !line.contains(" I | "))
                .take(8)
                .collect();
            eprintln!("--- {}", self.log.display());
            last.iter()
                .rev()
                .for_each(|line| eprintln!("{}", &line[..line.floor_char_boundary(300)]));
        }
    }
}

pub(crate) fn free_ports<const N: usize>() -> [u16; N] {
    // All are held until the last is chosen, so that they differ.
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.map(|listener| listener.local_addr().unwrap().port())
}
