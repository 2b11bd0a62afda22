//! Scenarios as YAML files, and the names that those can use.

mod build;
mod file;
mod names;
mod pattern;
mod rule;
mod steps;
mod surroundings;

use std::{collections::BTreeMap, sync::Arc};

pub(crate) use self::surroundings::Surroundings;
use crate::{
    Exit, Process, ScenarioError, Sim, Step,
    hint::suggestion,
    process::{Program, program},
    yaml,
};

pub(crate) const MAX_SEEDS: u64 = 10_000_000;

/// What scenario files can refer to by name: programs, fixtures and actions. It also holds a
/// binary's built-in scenarios.
///
/// ```
/// let catalog = reconvoy_sim::Catalog::new().program("idle", |_| std::future::pending::<()>());
/// let sim = catalog.parse("{version: 1, name: nothing, processes: [{name: a, runs: idle}]}")?;
/// sim.seeds(2).check();
/// # Ok::<(), reconvoy_sim::ScenarioError>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Catalog {
    programs: BTreeMap<String, Program>,
    fixtures: BTreeMap<String, Arc<dyn Fn(Sim) -> Sim + Send + Sync>>,
    actions: BTreeMap<String, Step>,
    scenarios: Vec<BuiltIn>,
}

#[derive(Clone)]
struct BuiltIn {
    name: String,
    description: String,
    text: &'static str,
}

fn read(text: &str) -> Result<file::Scenario, ScenarioError> {
    yaml::only_document(text, "scenario", |it: &file::Scenario| it.version)
}

impl Catalog {
    /// An empty catalog.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a program, or one release of one, for `runs:` and `to:`.
    pub fn program<F: Future<Output: Exit> + 'static>(
        mut self,
        name: &str,
        main: impl Fn(Process) -> F + Send + Sync + 'static,
    ) -> Self {
        self.programs.insert(name.into(), program(main));
        self
    }

    /// Adds a fixture for `cluster.with:`. It can add anything to the simulation: CRDs, models,
    /// invariants, faults.
    pub fn fixture(mut self, name: &str, add: impl Fn(Sim) -> Sim + Send + Sync + 'static) -> Self {
        self.fixtures.insert(name.into(), Arc::new(add));
        self
    }

    /// Adds a step for `do:`.
    pub fn action(mut self, name: &str, step: Step) -> Self {
        self.actions.insert(name.into(), step);
        self
    }

    /// Adds a built-in scenario, as the text of its file. The first is the default.
    pub fn scenario(mut self, text: &'static str) -> Self {
        // A mistake in it shows when it is run.
        let (name, description) = read(text).map_or_else(
            |error| ("invalid".into(), error.to_string()),
            |it| (it.name, it.description),
        );
        self.scenarios.push(BuiltIn { name, description, text });
        self
    }

    /// The name and description of each built-in scenario.
    pub fn scenarios(&self) -> impl Iterator<Item = (&str, &str)> {
        self.scenarios.iter().map(|it| (it.name.as_str(), it.description.as_str()))
    }

    /// The file of a built-in scenario.
    ///
    /// # Errors
    /// If there is none of that name.
    pub fn source(&self, name: &str) -> Result<&'static str, ScenarioError> {
        self.scenarios.iter().find(|it| it.name == name).map(|it| it.text).ok_or_else(|| {
            let hint = suggestion(name, self.scenarios().map(|(name, _)| name));
            ScenarioError { line: None, message: format!("there is no scenario {name:?}; {hint}") }
        })
    }

    /// Reads a scenario file. The files that it names are looked for in the current folder.
    ///
    /// # Errors
    /// At its first mistake, with the line and a suggestion.
    pub fn parse(&self, text: &str) -> Result<Sim, ScenarioError> {
        self.parse_in(text, &Surroundings::default())
    }

    pub(crate) fn parse_in(
        &self,
        text: &str,
        surroundings: &Surroundings,
    ) -> Result<Sim, ScenarioError> {
        build::build(self, surroundings, &read(text)?)
    }

    /// The JSON Schema of scenario files, for editors.
    pub fn schema() -> String {
        format!("{:#}\n", schemars::schema_for!(file::Scenario).as_value())
    }
}
