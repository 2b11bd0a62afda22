//! The agent's own systemd unit.

use std::{
    io,
    path::{Path, PathBuf, absolute},
};

use super::system::SystemHost;

const TEMPLATE: &str = include_str!("agent.service");

/// One word of a unit file. systemd expands `%` anywhere, and `$` in a command.
fn word(text: &str, is_in_command: bool) -> io::Result<String> {
    if text.contains(char::is_control) {
        return Err(io::Error::other(format!("{text:?} has a control character; remove it")));
    }
    let text = text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%");
    Ok(format!("\"{}\"", if is_in_command { text.replace('$', "$$") } else { text }))
}

fn text(path: &Path) -> io::Result<String> {
    let refused = |_| io::Error::other(format!("{} is not UTF-8; rename it", path.display()));
    absolute(path)?.into_os_string().into_string().map_err(refused)
}

impl SystemHost {
    /// A hardened unit that runs `program agent run` on this host. `files` are further flags that each
    /// name a file.
    ///
    /// # Errors
    /// If a name or path cannot be written in a unit.
    pub fn unit_file(
        &self,
        program: &Path,
        node_name: Option<&str>,
        files: &[(&str, PathBuf)],
    ) -> io::Result<String> {
        let own = [("--state-dir", self.state.clone()), ("--args-dir", self.arguments.clone())];
        // A bare name is looked up on the PATH.
        let kube_proxy = (self.kube_proxy.components().count() > 1)
            .then(|| ("--kube-proxy", self.kube_proxy.clone()));
        let mut command = vec![text(program)?, "agent".into(), "run".into()];
        for (flag, path) in own.iter().chain(&kube_proxy).chain(files) {
            command.push(format!("{flag}={}", text(path)?));
        }
        command.extend(self.snap.iter().map(|name| format!("--snap={name}")));
        command.extend(node_name.map(|name| format!("--node-name={name}")));
        let folders = [text(&self.state)?, text(&self.arguments)?];
        let words = |all: &[String], is_in_command| -> io::Result<String> {
            Ok(all
                .iter()
                .map(|it| word(it, is_in_command))
                .collect::<io::Result<Vec<_>>>()?
                .join(" "))
        };
        // Without the dash, not even the command that makes a missing folder would start.
        let written = words(&folders.each_ref().map(|it| format!("-{it}")), false)?;
        let (command, made) = (words(&command, true)?, words(&folders, true)?);
        Ok(format!(
            "{TEMPLATE}ReadWritePaths={written}\n\nExecStartPre=+/bin/mkdir -p -m 0700 {made}\nExecStart={command}\n"
        ))
    }
}
