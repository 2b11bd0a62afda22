//! From a file's steps to a simulation's.

use std::time::Duration;

use serde_json::Value;
use serde_saphyr::Spanned;

use super::{
    Catalog, Surroundings,
    file::{self, Scenario},
    names::{mistake, named, naming_an_object, pick},
    pattern::occurs,
};
use crate::{
    ScenarioError, Sim, Step,
    step::{Action, When},
};

pub(super) fn schedule(
    mut sim: Sim,
    spanned: &Spanned<file::Step>,
    step: Step,
) -> Result<Sim, ScenarioError> {
    let when = match (spanned.value.at, &spanned.value.when) {
        (Some(time), None) => return Ok(sim.at(time.0, step)),
        (None, Some(when)) => when,
        _ => {
            return Err(mistake(
                spanned,
                "a step needs either a time or something to wait for, as in at: 2m or when: rest",
            ));
        }
    };
    let pattern = when.value.clone();
    match pattern.as_str() {
        Some("rest") => Ok(sim.at_rest(step)),
        Some("every-write") => {
            sim.steps.push((When::EveryWrite, step));
            Ok(sim)
        }
        Some("now") => Ok(sim.when(|_| true, step)),
        _ if pattern["apiVersion"].is_string() && pattern["kind"].is_string() => {
            let spelt = pattern.clone();
            Ok(sim
                .setup(move |world| world.check_spelling(&spelt))
                .when(move |world| occurs(world, &pattern), step))
        }
        _ => Err(mistake(
            when,
            "this must be rest, now, every-write, or a partial object with an apiVersion and a kind",
        )),
    }
}

pub(super) struct Steps<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) surroundings: &'a Surroundings,
    pub(super) file: &'a Scenario,
    /// That of an upgrade that names none.
    pub(super) overlap: Duration,
}

impl Steps<'_> {
    fn on_objects(
        &self,
        verb: &str,
        build: fn(String) -> Step,
        objects: &Spanned<Value>,
    ) -> Result<Step, ScenarioError> {
        let Some(name) = objects.value.as_str() else {
            return naming_an_object(objects, objects.value.clone())
                .map(|it| build(it.to_string()));
        };
        let text = self.surroundings.manifests(name).map_err(|why| mistake(objects, why))?;
        Ok(build(text).described(&format!("{verb} {name}")))
    }

    pub(super) fn build(&self, spanned: &Spanned<file::Step>) -> Result<Step, ScenarioError> {
        let (Self { catalog, file, .. }, step) = (self, &spanned.value);
        let started = file.steps.iter().filter_map(|it| it.value.start.as_ref());
        let processes =
            file.processes.iter().chain(started).map(|it| (it.name.as_str(), it.name.as_str()));
        let process = |name| pick("process", name, processes.clone());
        let program = |name| pick("program", name, named(&catalog.programs)).cloned();
        let actions = [
            step.apply.as_ref().map(|it| self.on_objects("apply", Step::apply, it)),
            step.patch.as_ref().map(|it| self.on_objects("patch", Step::patch, it)),
            step.delete.as_ref().map(|it| self.on_objects("delete", Step::delete, it)),
            step.r#do.as_ref().map(|name| pick("action", name, named(&catalog.actions)).cloned()),
            step.stop.as_ref().map(|name| process(name).map(Step::stop)),
            step.restart.as_ref().map(|name| process(name).map(Step::restart)),
            step.start.as_ref().map(|it| {
                if it.on_each_node {
                    return Err(mistake(
                        &it.runs,
                        "a step cannot start a process on each node; list it under processes",
                    ));
                }
                Ok(Step::new(
                    format!("start {}", it.name),
                    Action::Start(it.name.clone(), program(&it.runs)?),
                ))
            }),
            step.upgrade.as_ref().map(|it| {
                let name = process(&it.process)?;
                let roll = Action::Roll(name.into(), program(&it.to)?, Step::DEFAULT_OVERLAP);
                let step = Step::new(format!("replace {name} with {}", it.to.value), roll);
                Ok(step.overlap(it.overlap.map_or(self.overlap, |span| span.0)))
            }),
        ];
        let mut actions = actions.into_iter().flatten();
        let (Some(built), None) = (actions.next(), actions.next()) else {
            return Err(mistake(
                spanned,
                "a step needs exactly one of apply, patch, delete, do, start, stop, restart and upgrade",
            ));
        };
        let built = step.name.iter().fold(built?, |built, name| built.described(name));
        step.undo.iter().try_fold(built, |built, undo| Ok(built.undone_by(self.build(undo)?)))
    }
}
