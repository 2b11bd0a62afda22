//! The things that a scenario does.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use crate::{
    ApiError, Exit, Process, World,
    api::http::parse_documents,
    json::Json,
    process::{Program, program},
    yaml,
};

pub(crate) type WorldChange = Arc<dyn Fn(&mut World) -> Result<(), ApiError> + Send + Sync>;

/// Something that happens in every run of a scenario. Schedule it with [`Sim::at`](crate::Sim::at),
/// [`Sim::at_rest`](crate::Sim::at_rest) or [`Sim::when`](crate::Sim::when).
#[derive(Clone)]
#[must_use]
pub struct Step {
    pub(crate) description: String,
    pub(crate) action: Action,
    pub(crate) undo: Option<Box<Step>>,
    /// The manifests that it applies.
    applies: Arc<[Value]>,
}

/// What a step waits for. Unless that is a time, it also waits for the step before it.
#[derive(Clone)]
pub(crate) enum When {
    At(Duration),
    AtRest,
    /// At rest, and in further runs at each write before that.
    EveryWrite,
    Holds(Arc<dyn Fn(&World) -> bool + Send + Sync>),
}

#[derive(Clone)]
pub(crate) enum Action {
    /// Changes that are made one after the other.
    World(Vec<WorldChange>),
    Start(String, Program),
    Stop(String),
    Restart(String),
    Roll(String, Program, Duration),
    Recreate(String, Program),
}

impl Step {
    pub(crate) const DEFAULT_OVERLAP: Duration = Duration::from_secs(20);

    pub(crate) fn new(description: String, action: Action) -> Self {
        Self { description, action, undo: None, applies: Arc::default() }
    }

    /// Changes the cluster or a model in any way.
    pub fn run(
        description: &str,
        change: impl Fn(&mut World) -> Result<(), ApiError> + Send + Sync + 'static,
    ) -> Self {
        Self::new(description.into(), Action::World(vec![Arc::new(change)]))
    }

    /// Applies YAML manifests as `kubectl apply --server-side --force-conflicts` would. While one
    /// of the objects is being deleted, this step and those after it wait.
    pub fn apply(yaml: impl Into<String>) -> Self {
        let yaml = yaml.into();
        let step = Self::for_each("apply", &yaml, |world, object| {
            world.check_spelling(object)?;
            world.write_as("kubectl").apply(object.clone()).map(drop)
        });
        Self { applies: yaml::objects(parse_documents(&yaml).unwrap_or_default()).into(), ..step }
    }

    /// Edits the objects that YAML manifests name, taking each as a JSON merge patch. A field that
    /// the kind does not have fails the run, where a server would drop it.
    pub fn patch(yaml: impl Into<String>) -> Self {
        Self::for_each("patch", &yaml.into(), |world, patch| {
            world.check_spelling(patch)?;
            let object = world.named_by(patch)?;
            world.write_as("kubectl").merge(&object, patch.clone()).map(drop)
        })
    }

    /// Deletes the objects that YAML manifests name.
    pub fn delete(yaml: impl Into<String>) -> Self {
        Self::for_each("delete", &yaml.into(), |world, name| {
            let object = world.named_by(name)?;
            world.write_as("kubectl").delete(&object)
        })
    }

    fn for_each(
        verb: &str,
        yaml: &str,
        act: fn(&mut World, &Value) -> Result<(), ApiError>,
    ) -> Self {
        let documents = parse_documents(yaml).map(yaml::objects);
        let name = |it: &Value| format!("{} {}", it["kind"].text(), it["metadata"]["name"].text());
        let names: Vec<_> = documents.iter().flatten().map(name).collect();
        let change = |document: Result<Value, ApiError>| -> WorldChange {
            Arc::new(move |world| act(world, document.as_ref().map_err(Clone::clone)?))
        };
        let changes = match documents {
            Ok(documents) => documents.into_iter().map(Ok).map(change).collect(),
            Err(error) => vec![change(Err(error))],
        };
        Self::new(format!("{verb} {}", names.join(", ")), Action::World(changes))
    }

    /// Starts another process.
    pub fn start<F: Future<Output: Exit> + 'static>(
        process: &str,
        main: impl Fn(Process) -> F + Send + Sync + 'static,
    ) -> Self {
        Self::new(format!("start {process}"), Action::Start(process.into(), program(main)))
    }

    /// Stops every replica of a process for good.
    pub fn stop(process: &str) -> Self {
        Self::new(format!("stop {process}"), Action::Stop(process.into()))
    }

    /// Stops every replica of a process gracefully, and starts it again.
    pub fn restart(process: &str) -> Self {
        Self::new(format!("restart {process}"), Action::Restart(process.into()))
    }

    /// Replaces a process replica by replica. Old and new run together for 20 seconds, or as long
    /// as [`Self::overlap`] says. To roll back, upgrade to the old program.
    pub fn upgrade<F: Future<Output: Exit> + 'static>(
        process: &str,
        main: impl Fn(Process) -> F + Send + Sync + 'static,
    ) -> Self {
        Self::new(
            format!("upgrade {process}"),
            Action::Roll(process.into(), program(main), Self::DEFAULT_OVERLAP),
        )
    }

    /// Sets how long old and new run together in an upgrade. With zero, every old replica ends
    /// before any new one starts.
    pub fn overlap(mut self, overlap: Duration) -> Self {
        if let Action::Roll(process, program, _) | Action::Recreate(process, program) =
            self.action.clone()
        {
            self.action = match overlap {
                Duration::ZERO => Action::Recreate(process, program),
                _ => Action::Roll(process, program, overlap),
            };
        }
        self
    }

    /// Lets the fault [`Revert`](crate::Fault::Revert) take this step back half-way.
    pub fn undone_by(mut self, undo: Self) -> Self {
        self.undo = Some(undo.into());
        self
    }

    /// Sets what the story calls this step.
    pub fn described(mut self, description: &str) -> Self {
        self.description = description.into();
        self
    }

    /// An object that would take what this step applies with it when it goes.
    pub(crate) fn obstacle(&self, world: &World) -> Option<Arc<crate::Object>> {
        self.applies.iter().filter_map(|it| world.named_by(it).ok()).find(|it| it.is_deleting())
    }

    /// The program that it starts.
    pub(crate) fn program(&self) -> Option<&Program> {
        match &self.action {
            Action::Start(_, program)
            | Action::Roll(_, program, _)
            | Action::Recreate(_, program) => Some(program),
            Action::World(_) | Action::Stop(_) | Action::Restart(_) => None,
        }
    }

    /// The process that this step needs to exist, or (`true`) brings into being.
    pub(crate) fn process(&self) -> Option<(&str, bool)> {
        match &self.action {
            Action::World(_) => None,
            Action::Start(name, _) => Some((name, true)),
            Action::Stop(name)
            | Action::Restart(name)
            | Action::Roll(name, ..)
            | Action::Recreate(name, _) => Some((name, false)),
        }
    }
}

impl World {
    /// The object that a manifest names.
    pub(crate) fn named_by(&self, manifest: &Value) -> Result<Arc<crate::Object>, ApiError> {
        let (kind, metadata) = (manifest["kind"].text(), &manifest["metadata"]);
        let name = metadata["name"].text();
        let resource = self.server.registry.by_kind(manifest["apiVersion"].text(), kind);
        let resource = resource.ok_or_else(|| self.unknown_kind(manifest))?;
        let namespace = if resource.namespaced {
            metadata["namespace"].as_str().unwrap_or("default")
        } else {
            ""
        };
        match self.get(&resource.id, namespace, name) {
            Some(stored) => self.server.present(resource, stored),
            None => Err(ApiError::new(404, "NotFound", format!("there is no {kind} {name:?}"))),
        }
    }
}
