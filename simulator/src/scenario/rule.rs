//! Invariants and expectations in CEL. Each resource is a list of its objects, in all namespaces.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    ApiError, Sim, World,
    api::{
        cel::{self, Flaw, Scope, Yields},
        schema::Schema,
    },
};

#[derive(Clone)]
pub(super) struct Rule {
    name: String,
    expression: Arc<str>,
    line: u64,
}

/// What rules call each resource: `deployments`, or with its group `deployments_apps`. Of two with
/// the same short name, that goes to the one that is not built in.
fn names(world: &World) -> Vec<(String, Arc<str>)> {
    let mut served: Vec<_> = world.server.registry.served().filter(|it| it.takes("list")).collect();
    served.sort_by_key(|it| (it.custom.is_none(), !it.group.is_empty()));
    let both = served.into_iter().flat_map(|it| {
        [&*it.plural, &it.id].map(|name| (name.replace(['.', '-'], "_"), it.id.clone()))
    });
    both.collect()
}

impl Rule {
    pub(super) fn new(name: &str, expression: &str, line: u64) -> Self {
        Self { name: name.into(), expression: expression.into(), line }
    }

    pub(super) fn add_invariant_to(self, sim: Sim) -> Sim {
        let name = self.name.clone();
        self.checked(sim).invariant_of_changes(&name, move |world, change| {
            let plural = change.resource.split('.').next().unwrap_or_default();
            if self.expression.contains(&plural.replace('-', "_")) {
                self.holds(world)
            } else {
                Ok(())
            }
        })
    }

    pub(super) fn add_expectation_to(self, sim: Sim) -> Sim {
        let name = self.name.clone();
        self.checked(sim).expect(&name, move |world| self.holds(world))
    }

    /// Which resources there are shows only once the cluster is set up.
    fn checked(&self, sim: Sim) -> Sim {
        let rule = self.clone();
        sim.setup(move |world| {
            let names = names(world);
            let (Err(Flaw::Invalid(why)) | Err(Flaw::NotModelled(why))) = cel::examine(
                &rule.expression,
                &cel::untyped(names.iter().map(|it| &*it.0)),
                Yields::Bool,
            ) else {
                return Ok(());
            };
            let advice =
                "a resource goes by its plural, as in size(pods) > 0, and its CRD must be loaded";
            Err(ApiError::bad_request(format!(
                "line {}: the rule {:?} cannot be used: {why}; {advice}",
                rule.line, rule.name
            )))
        })
    }

    fn holds(&self, world: &World) -> Result<(), String> {
        let (mut scope, names) = (Scope::new(), names(world));
        for word in self.expression.split(|it: char| !it.is_alphanumeric() && it != '_') {
            if let Some((name, resource)) = names.iter().find(|it| it.0 == word) {
                let objects: Value = world.list(resource, "").map(|it| it.to_json()).collect();
                scope.bind(name, &objects, &Schema::default());
            }
        }
        match scope.evaluate(&self.expression) {
            Ok(Value::Bool(true)) => Ok(()),
            Ok(_) => Err(format!("{} is false", self.expression.trim())),
            Err(why) => Err(format!(
                "its rule fails with {why:?}; guard a field that may be absent with has()"
            )),
        }
    }
}
