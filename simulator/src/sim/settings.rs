//! What follows from a description: who runs, at what pace, and under which faults.

use std::time::Duration;

use super::Sim;
use crate::{
    Fault, User,
    process::{Program, Role},
};

impl Sim {
    pub(crate) fn user_of(&self, process: &str) -> Option<User> {
        self.users.iter().rfind(|(name, _)| name == process).map(|it| it.1.clone())
    }

    /// Each process and its replicas, at the start.
    pub(crate) fn staff(&self) -> Vec<(Role, usize)> {
        let role = |name: &str, group, program: &Program| Role {
            group,
            program: program.clone(),
            user: self.user_of(name),
        };
        let ends = || (1..=self.nodes).map(|it| it.to_string()).chain(["new".into()]);
        let daemons = self.daemons.iter().flat_map(|(name, program)| {
            ends().map(move |end| (role(name, format!("{name}-{end}"), program), 1))
        });
        let others = self
            .processes
            .iter()
            .map(|(name, program, replicas)| (role(name, name.clone(), program), *replicas));
        others.chain(daemons).collect()
    }

    /// Whether it has an external program, whose clock cannot be set.
    pub(crate) fn is_in_real_time(&self) -> bool {
        let later = self.steps.iter().filter_map(|(_, step)| step.program());
        let first =
            self.processes.iter().map(|it| &it.1).chain(self.daemons.iter().map(|it| &it.1));
        first.chain(later).any(|it| matches!(it, Program::External(_)))
    }

    pub(crate) fn quiet(&self) -> Duration {
        self.quiet.unwrap_or(Duration::from_secs(if self.is_in_real_time() { 2 } else { 150 }))
    }

    pub(crate) fn patience(&self) -> Duration {
        self.patience.unwrap_or(if self.is_in_real_time() {
            self.quiet() * 15
        } else {
            Duration::from_secs(1800)
        })
    }

    /// How many times shorter than usual faults and the models' delays are. In real time they must
    /// fit the quiet time, so that a cluster which is still has really come to rest.
    pub(crate) fn haste(&self) -> u32 {
        const UNHURRIED: Duration = Duration::from_secs(40);
        if self.is_in_real_time() {
            UNHURRIED.div_duration_f64(self.quiet()).max(1.0) as u32
        } else {
            1
        }
    }

    pub(crate) fn known_faults(&self) -> Vec<Fault> {
        let custom = self.custom_faults.iter().map(|(name, _)| Fault::Custom(name));
        Fault::ALL.iter().copied().chain(custom).collect()
    }

    pub(crate) fn enabled_faults(&self) -> Vec<Fault> {
        let possible = |fault: &Fault| match fault {
            Fault::Revert => self.steps.iter().any(|(_, step)| step.undo.is_some()),
            Fault::NodeRemoval => self.nodes > 1,
            Fault::ClockSkew | Fault::UnequalClocks => !self.is_in_real_time(),
            _ => self.nodes > 0 || !fault.strikes_a_node(),
        };
        let is_on = |fault: &Fault| match &self.only_faults {
            _ if self.added_faults.contains(fault) => true,
            Some(only) => only.contains(fault),
            None if fault.strikes_a_node() => !self.is_in_real_time(),
            None => !matches!(fault, Fault::EtcdRestore | Fault::EarlyStep),
        };
        self.known_faults()
            .into_iter()
            .filter(is_on)
            .filter(|fault| !self.excluded_faults.contains(fault) && possible(fault))
            .collect()
    }
}
