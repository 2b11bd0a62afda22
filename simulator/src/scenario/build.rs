//! From a parsed file to a [`Sim`].

use std::collections::BTreeMap;

use serde_json::Value;
use serde_saphyr::Spanned;

use super::{
    Catalog, MAX_SEEDS,
    file::{self, Name, Scenario},
    pattern::{expectation, occurs},
};
use crate::{
    Oracle, ScenarioError, Sim, Step, hint::suggestion, json::Json, sim::MAX_NODES, step::Action,
};

fn mistake<T>(at: &Spanned<T>, message: impl Into<String>) -> ScenarioError {
    ScenarioError { line: Some(at.referenced.line()), message: message.into() }
}

fn pick<'a, T>(
    what: &str,
    name: &Name,
    known: impl IntoIterator<Item = (&'a str, T)>,
) -> Result<T, ScenarioError> {
    let mut known: BTreeMap<_, _> = known.into_iter().collect();
    known.remove(name.value.as_str()).ok_or_else(|| {
        mistake(
            name,
            format!(
                "there is no {what} {:?}; {}",
                name.value,
                suggestion(&name.value, known.keys().copied())
            ),
        )
    })
}

fn named<T>(all: &BTreeMap<String, T>) -> impl Iterator<Item = (&str, &T)> {
    all.iter().map(|(name, it)| (name.as_str(), it))
}

pub(super) fn build(catalog: &Catalog, file: &Scenario) -> Result<Sim, ScenarioError> {
    let mut sim = Sim::new().named(&file.name);
    if let Some(nodes) = &file.cluster.nodes {
        sim = sim.nodes(
            Some(nodes.value)
                .filter(|it| *it <= MAX_NODES)
                .ok_or_else(|| mistake(nodes, format!("the limit is {MAX_NODES} nodes")))?,
        );
    }
    for name in &file.cluster.with {
        sim = pick("fixture", name, named(&catalog.fixtures))?(sim);
    }
    let objects: Vec<Value> = file.cluster.objects.iter().cloned().map(Value::Object).collect();
    sim = sim.setup(move |world| world.write_as("kubectl").load_documents(objects.clone()));
    for process in &file.processes {
        let program = pick("program", &process.runs, named(&catalog.programs))?;
        let (name, program) = (process.name.clone(), program.clone());
        match (process.on_each_node, process.replicas) {
            (false, replicas) => sim.processes.push((name, program, replicas.unwrap_or(1).into())),
            (true, None) => sim.daemons.push((name, program)),
            (true, Some(_)) => {
                return Err(mistake(
                    &process.runs,
                    "a process on each node has no replicas; remove one of the two",
                ));
            }
        }
    }
    for process in file.processes.iter().chain(file.steps.iter().flat_map(|it| &it.value.start)) {
        if let Some(account) = &process.service_account {
            sim = sim.runs_as(
                &process.name,
                account.value.parse().map_err(|why: String| mistake(account, why))?,
            );
        }
    }
    for step in &file.steps {
        sim = schedule(sim, step, build_step(catalog, file, step)?)?;
    }
    for wanted in &file.expect {
        let wanted = naming_an_object(wanted)?;
        let spelt = wanted.clone();
        sim = sim.setup(move |world| world.check_spelling(&spelt));
        let name = format!(
            "{} {} is as expected",
            wanted["kind"].text(),
            wanted["metadata"]["name"].text()
        );
        sim = sim.expect(&name, move |world| expectation(world, &wanted));
    }
    for waiver in &file.waive {
        sim = sim.waive(
            pick("oracle", &waiver.oracle, Oracle::ALL.iter().map(|it| (it.name(), *it)))?,
            &waiver.r#for,
        );
    }
    for tolerance in &file.tolerate {
        let known = sim.invariant_names();
        pick("invariant", &tolerance.invariant, known.iter().map(|it| (it.as_str(), ())))?;
        sim = sim.tolerate(&tolerance.invariant.value, &tolerance.by);
    }
    sim = file.ignore_fields.iter().fold(sim, |sim, it| sim.ignore_field(it));
    if let Some(seeds) = &file.seeds {
        sim.seeds = Some(seeds.value)
            .filter(|it| *it <= MAX_SEEDS)
            .ok_or_else(|| mistake(seeds, format!("the limit is {MAX_SEEDS} seeds")))?;
    }
    sim = file.quiet_for.into_iter().fold(sim, |sim, span| sim.quiet_for(span.0));
    sim = file.converges_within.into_iter().fold(sim, |sim, span| sim.converges_within(span.0));

    let known = sim.known_faults();
    let faults = |names: &[Name]| -> Result<Vec<_>, _> {
        names
            .iter()
            .map(|name| pick("fault", name, known.iter().map(|it| (it.name(), *it))))
            .collect()
    };
    if let Some(only) = &file.faults.only {
        sim = sim.faults(faults(only)?);
    }
    Ok(sim.also_faults(faults(&file.faults.also)?).without_faults(faults(&file.faults.except)?))
}

fn schedule(sim: Sim, spanned: &Spanned<file::Step>, step: Step) -> Result<Sim, ScenarioError> {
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
        Some("now") => Ok(sim.when(|_| true, step)),
        _ if pattern["apiVersion"].is_string() && pattern["kind"].is_string() => {
            let spelt = pattern.clone();
            Ok(sim
                .setup(move |world| world.check_spelling(&spelt))
                .when(move |world| occurs(world, &pattern), step))
        }
        _ => Err(mistake(
            when,
            "this must be rest, now, or a partial object with an apiVersion and a kind",
        )),
    }
}

fn build_step(
    catalog: &Catalog,
    file: &Scenario,
    spanned: &Spanned<file::Step>,
) -> Result<Step, ScenarioError> {
    let step = &spanned.value;
    let started = file.steps.iter().filter_map(|it| it.value.start.as_ref());
    let processes =
        file.processes.iter().chain(started).map(|it| (it.name.as_str(), it.name.as_str()));
    let process = |name| pick("process", name, processes.clone());
    let program = |name| pick("program", name, named(&catalog.programs)).cloned();
    let text = |manifest| naming_an_object(manifest).map(|it| it.to_string());
    let actions = [
        step.apply.as_ref().map(|it| text(it).map(Step::apply)),
        step.patch.as_ref().map(|it| text(it).map(Step::patch)),
        step.delete.as_ref().map(|it| text(it).map(Step::delete)),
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
            Ok(step.overlap(it.overlap.map_or(Step::DEFAULT_OVERLAP, |span| span.0)))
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
    step.undo
        .iter()
        .try_fold(built, |built, undo| Ok(built.undone_by(build_step(catalog, file, undo)?)))
}

fn naming_an_object(manifest: &Spanned<file::Manifest>) -> Result<Value, ScenarioError> {
    let object = Value::Object(manifest.value.clone());
    let names = [&object["apiVersion"], &object["kind"], &object["metadata"]["name"]];
    match names.iter().all(|it| it.is_string()) {
        true => Ok(object),
        false => Err(mistake(manifest, "this needs an apiVersion, a kind and a metadata.name")),
    }
}
