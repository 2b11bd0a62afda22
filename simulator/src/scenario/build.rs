//! From a parsed file to a [`Sim`].

use serde_json::Value;

use super::{
    Catalog, MAX_SEEDS, Surroundings,
    file::{self, Name, Scenario},
    names::{mistake, named, naming_an_object, pick},
    pattern::expectation,
    rule::Rule,
    steps::{Steps, schedule},
};
use crate::{Oracle, ScenarioError, Sim, Step, controllers, json::Json, sim::MAX_NODES};

pub(super) fn build(
    catalog: &Catalog,
    surroundings: &Surroundings,
    file: &Scenario,
) -> Result<Sim, ScenarioError> {
    let mut catalog = catalog.clone();
    for (name, program) in &file.programs {
        let built = surroundings.program(&program.value).map_err(|why| mistake(program, why))?;
        catalog.programs.insert(name.clone(), built);
    }
    let sim = with_cluster(Sim::new().named(&file.name), &catalog, surroundings, file)?;
    let mut sim = with_search(with_processes(sim, &catalog, file)?, file)?;
    let overlap = if file.programs.is_empty() { Step::DEFAULT_OVERLAP } else { sim.quiet() * 2 };
    let steps = Steps { catalog: &catalog, surroundings, file, overlap };
    for step in &file.steps {
        sim = schedule(sim, step, steps.build(step)?)?;
    }
    with_waivers(with_checks(sim, file)?, file)
}

fn with_cluster(
    mut sim: Sim,
    catalog: &Catalog,
    surroundings: &Surroundings,
    file: &Scenario,
) -> Result<Sim, ScenarioError> {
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
    for name in &file.cluster.without {
        sim.replaced.push(pick(
            "built-in controller",
            name,
            controllers::manager().map(|it| (it.0, it.0)),
        )?);
    }
    for name in &file.cluster.load {
        sim = sim.load_file(
            &name.value,
            &surroundings.manifests(&name.value).map_err(|why| mistake(name, why))?,
        );
    }
    let objects: Vec<Value> = file.cluster.objects.iter().cloned().map(Value::Object).collect();
    Ok(sim.setup(move |world| world.write_as("kubectl").load_documents(objects.clone())))
}

fn with_processes(mut sim: Sim, catalog: &Catalog, file: &Scenario) -> Result<Sim, ScenarioError> {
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
    Ok(sim)
}

fn with_checks(mut sim: Sim, file: &Scenario) -> Result<Sim, ScenarioError> {
    for file::Rule { name, rule } in &file.invariants {
        sim = Rule::new(name, &rule.value, rule.referenced.line()).add_invariant_to(sim);
    }
    for wanted in &file.expect {
        if let Some(rule) = wanted.value.get("rule").filter(|_| !wanted.value.contains_key("kind"))
        {
            let name = wanted
                .value
                .get("name")
                .and_then(Value::as_str)
                .filter(|_| wanted.value.len() == 2);
            let (name, rule) = name.zip(rule.as_str()).ok_or_else(|| {
                mistake(wanted, "this needs a name and a rule, both as text, and nothing else")
            })?;
            sim = Rule::new(name, rule, wanted.referenced.line()).add_expectation_to(sim);
            continue;
        }
        let wanted = naming_an_object(wanted, Value::Object(wanted.value.clone()))?;
        let spelt = wanted.clone();
        sim = sim.setup(move |world| world.check_spelling(&spelt));
        let name = format!(
            "{} {} is as expected",
            wanted["kind"].text(),
            wanted["metadata"]["name"].text()
        );
        sim = sim.expect(&name, move |world| expectation(world, &wanted));
    }
    Ok(sim)
}

fn with_waivers(mut sim: Sim, file: &Scenario) -> Result<Sim, ScenarioError> {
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
    Ok(file.ignore_fields.iter().fold(sim, |sim, it| sim.ignore_field(it)))
}

fn with_search(mut sim: Sim, file: &Scenario) -> Result<Sim, ScenarioError> {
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
