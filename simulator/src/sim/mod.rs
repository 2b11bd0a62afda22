//! The description of a simulation.

mod mistakes;
mod settings;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde_json::Value;

use crate::{
    ApiError, Change, Exit, Fault, Model, Oracle, Process, Span, Step, User, Webhooks, World,
    io_driver::IoDriver,
    process::{Program, program},
    step::{When, WorldChange},
    world::Waiver,
};

pub(crate) const MAX_NODES: usize = 20_000;

type Check = Arc<dyn Fn(&World) -> Result<(), String> + Send + Sync>;
type Inject = Arc<dyn Fn(&mut World) -> Option<String> + Send + Sync>;
type Describe = Arc<dyn Fn(&World) -> Value + Send + Sync>;

/// A cluster, the processes under test, what happens to them, and what must hold.
///
/// Every run ends with the faults stopping, the cluster coming to rest, and each [`Oracle`]
/// having its say.
///
/// ```
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use kube::{Api, api::{Patch, PatchParams}};
/// use reconvoy_sim::{Process, Sim};
///
/// async fn greet(process: Process) -> Result<(), kube::Error> {
///     let mut wanted = ConfigMap::default();
///     wanted.metadata.name = Some("hello".into());
///     let maps = Api::<ConfigMap>::default_namespaced(process.client());
///     maps.patch("hello", &PatchParams::apply("greeter"), &Patch::Apply(wanted)).await?;
///     std::future::pending().await
/// }
///
/// Sim::new()
///     .process("greeter", greet)
///     .expect("a greeting", |cluster| cluster.get("configmaps", "default", "hello").is_some())
///     .seeds(20)
///     .check();
/// ```
#[derive(Clone)]
#[must_use]
pub struct Sim {
    pub(crate) name: String,
    pub(crate) nodes: usize,
    pub(crate) webhooks: Webhooks,
    pub(crate) models: Vec<Arc<dyn Model>>,
    pub(crate) setups: Vec<WorldChange>,
    pub(crate) processes: Vec<(String, Program, usize)>,
    pub(crate) daemons: Vec<(String, Program)>,
    users: Vec<(String, User)>,
    pub(crate) steps: Vec<(When, Step)>,
    pub(crate) brake: Option<Step>,
    pub(crate) expectations: Vec<(String, Check)>,
    pub(crate) end_states: Vec<(String, Describe)>,
    pub(crate) custom_faults: Vec<(&'static str, Inject)>,
    pub(crate) waivers: Vec<Waiver>,
    pub(crate) skipped: Vec<Oracle>,
    pub(crate) marks: BTreeSet<String>,
    quiet: Option<Duration>,
    patience: Option<Duration>,
    pub(crate) strict_silence: bool,
    /// The built-in controllers that a process stands in for.
    pub(crate) replaced: Vec<&'static str>,
    pub(crate) seeds: u64,
    pub(crate) io_driver: IoDriver,
    /// `None` for the usual kinds.
    only_faults: Option<Vec<Fault>>,
    added_faults: Vec<Fault>,
    excluded_faults: Vec<Fault>,
    mistakes: Vec<String>,
}

/// What a check may return: a `bool`, or a `Result` whose error says what is wrong.
pub trait Verdict {
    /// `Ok` if the check holds.
    fn into_result(self) -> Result<(), String>;
}

impl Verdict for bool {
    fn into_result(self) -> Result<(), String> {
        if self { Ok(()) } else { Err(String::new()) }
    }
}

impl Verdict for Result<(), String> {
    fn into_result(self) -> Self {
        self
    }
}

impl Default for Sim {
    fn default() -> Self {
        Self::new()
    }
}

impl Sim {
    /// Three nodes, the built-in controllers, the usual kinds of fault, and 100 seeds.
    pub fn new() -> Self {
        Self {
            name: "simulation".into(),
            nodes: 3,
            webhooks: Webhooks::default(),
            models: Vec::new(),
            setups: Vec::new(),
            processes: Vec::new(),
            daemons: Vec::new(),
            users: Vec::new(),
            steps: Vec::new(),
            expectations: Vec::new(),
            end_states: Vec::new(),
            custom_faults: Vec::new(),
            waivers: Vec::new(),
            skipped: Vec::new(),
            brake: None,
            marks: BTreeSet::new(),
            quiet: None,
            patience: None,
            strict_silence: false,
            replaced: Vec::new(),
            seeds: 100,
            io_driver: IoDriver::default(),
            only_faults: None,
            added_faults: Vec::new(),
            excluded_faults: Vec::new(),
            mistakes: Vec::new(),
        }
    }

    /// Sets its name in reports.
    pub fn named(mut self, name: &str) -> Self {
        self.name = name.into();
        self
    }

    /// Sets the number of nodes. They are named `node-1`, `node-2` and so on.
    pub fn nodes(mut self, count: usize) -> Self {
        self.nodes = count;
        self
    }

    /// Sets the admission and conversion webhooks.
    pub fn webhooks(mut self, webhooks: Webhooks) -> Self {
        self.webhooks = webhooks;
        self
    }

    /// Adds a model of something that the controller manages.
    pub fn model(mut self, model: impl Model) -> Self {
        self.models.push(Arc::new(model));
        self
    }

    /// Prepares the cluster. Its pods are running before any process starts.
    pub fn setup(
        mut self,
        setup: impl Fn(&mut World) -> Result<(), ApiError> + Send + Sync + 'static,
    ) -> Self {
        self.setups.push(Arc::new(setup));
        self
    }

    /// Prepares the cluster with YAML manifests.
    pub fn load(self, yaml: impl Into<String>) -> Self {
        let documents = crate::api::http::parse_documents(&yaml.into());
        self.setup(move |world| world.write_as("kubectl").load_documents(documents.clone()?))
    }

    /// Like [`Self::load`], naming the file in a refusal.
    pub(crate) fn load_file(self, name: &str, yaml: &str) -> Self {
        let (name, documents) = (name.to_owned(), crate::api::http::parse_documents(yaml));
        self.setup(move |world| {
            let loaded = world.write_as("kubectl").load_documents(documents.clone()?);
            loaded.map_err(|error| ApiError::bad_request(format!("{name}: {error}")))
        })
    }

    /// Installs the CRD of a custom resource.
    pub fn crd<K: kube::CustomResourceExt>(self) -> Self {
        let crd = serde_json::to_value(K::crd()).unwrap_or_default();
        self.setup(move |world| world.write_as("kubectl").apply(crd.clone()).map(drop))
    }

    /// Adds a process. It is started again whenever it ends.
    pub fn process<F: Future<Output: Exit> + 'static>(
        self,
        name: &str,
        main: impl Fn(Process) -> F + Send + Sync + 'static,
    ) -> Self {
        self.replicas(name, 1, main)
    }

    /// Adds several copies of a process.
    pub fn replicas<F: Future<Output: Exit> + 'static>(
        mut self,
        name: &str,
        count: usize,
        main: impl Fn(Process) -> F + Send + Sync + 'static,
    ) -> Self {
        self.processes.push((name.into(), program(main), count));
        self
    }

    /// Adds a process for each node, named like it with `name` in place of `node`. The one for a node
    /// that may join, `node-new`, runs from the start too.
    pub fn on_each_node<F: Future<Output: Exit> + 'static>(
        mut self,
        name: &str,
        main: impl Fn(Process) -> F + Send + Sync + 'static,
    ) -> Self {
        self.daemons.push((name.into(), program(main)));
        self
    }

    /// Holds a process to the roles that are loaded for a user, in all its replicas and releases. A
    /// refusal breaks [`Oracle::HasRights`], and the [report](crate::Report::rights) lists what it
    /// used and what it never needed.
    pub fn runs_as(mut self, process: &str, user: User) -> Self {
        self.users.push((process.into(), user));
        self
    }

    /// Takes a step at this time after the start.
    pub fn at(mut self, time: impl Span, step: Step) -> Self {
        let time = self.span(time);
        self.steps.push((When::At(time), step));
        self
    }

    /// Takes a step once the one that was added before it has been taken, and the cluster is at rest.
    pub fn at_rest(mut self, step: Step) -> Self {
        self.steps.push((When::AtRest, step));
        self
    }

    /// Takes a step once the one that was added before it has been taken, and a condition holds. If
    /// faults keep it from ever holding, the step is taken at rest.
    pub fn when(
        mut self,
        holds: impl Fn(&World) -> bool + Send + Sync + 'static,
        step: Step,
    ) -> Self {
        self.steps.push((When::Holds(Arc::new(holds)), step));
        self
    }

    /// Keeps [episodes](crate::Search::episodes) short: this step, such as pausing a rollout, is taken once
    /// their faults are over. They must still come to rest, but need not reach the goal.
    pub fn brake(mut self, step: Step) -> Self {
        self.brake = Some(step);
        self
    }

    /// Demands that something holds after every write.
    pub fn invariant<V: Verdict>(
        self,
        name: &str,
        check: impl Fn(&World) -> V + Send + Sync + 'static,
    ) -> Self {
        self.invariant_of_changes(name, move |world, _| check(world))
    }

    /// Like [`Self::invariant`], but the check is told what changed, so that it can stay cheap in
    /// a large cluster or judge the write itself.
    pub fn invariant_of_changes<V: Verdict>(
        self,
        name: &str,
        check: impl Fn(&World, &Change) -> V + Send + Sync + 'static,
    ) -> Self {
        let check =
            Box::new(move |world: &World, change: &Change| check(world, change).into_result());
        self.model(crate::invariant::Invariant { name: name.into(), check })
    }

    /// Demands that something holds once the faults have stopped and the cluster is at rest.
    pub fn expect<V: Verdict>(
        mut self,
        name: &str,
        check: impl Fn(&World) -> V + Send + Sync + 'static,
    ) -> Self {
        self.expectations.push((name.into(), Arc::new(move |world| check(world).into_result())));
        self
    }

    /// Adds a model's state to what [`Oracle::SameEndState`] compares.
    pub fn end_state(
        mut self,
        name: &str,
        describe: impl Fn(&World) -> Value + Send + Sync + 'static,
    ) -> Self {
        self.end_states.push((name.into(), Arc::new(describe)));
        self
    }

    /// Turns an oracle off for the subjects that start with `subject`, or for all with `""`. An
    /// object's subject is `resource/namespace/name`, as in `pods/default/web-`.
    ///
    /// A search of at least [the simulation's own seeds](Self::seeds) fails if no run needs it. So it
    /// is with [`Self::tolerate`] and [`Self::ignore_field`].
    pub fn waive(mut self, oracle: Oracle, subject: &str) -> Self {
        self.waivers.push(Waiver::Subject(oracle, subject.into()));
        self
    }

    /// Leaves out an oracle that this simulation is not about, whether or not it would object.
    pub fn without_oracle(mut self, oracle: Oracle) -> Self {
        self.skipped.push(oracle);
        self
    }

    /// Lets an outside actor, such as kubeadm or an older release, break an invariant for a while.
    /// `culprit` is the start of the name that [`World::blame`] is given. Pair it with an
    /// [expectation](Self::expect) that the damage is repaired.
    pub fn tolerate(mut self, invariant: &str, culprit: &str) -> Self {
        self.waivers.push(Waiver::Culprit(invariant.into(), culprit.into()));
        self
    }

    /// Leaves the fields whose dotted path contains `text` out of [`Oracle::SameEndState`], for
    /// those that rightly record the road taken.
    pub fn ignore_field(mut self, text: &str) -> Self {
        self.waivers.push(Waiver::Field(text.into()));
        self
    }

    /// Makes [`Oracle::Silence`] count writes that change nothing, and those after a restart.
    pub fn strict_silence(mut self) -> Self {
        self.strict_silence = true;
        self
    }

    /// Uses only these kinds of fault.
    pub fn faults(mut self, faults: impl IntoIterator<Item = Fault>) -> Self {
        self.only_faults = Some(faults.into_iter().collect());
        self
    }

    /// Adds kinds of fault that are off by default.
    pub fn also_faults(mut self, faults: impl IntoIterator<Item = Fault>) -> Self {
        self.added_faults.extend(faults);
        self
    }

    /// Leaves out these kinds of fault.
    pub fn without_faults(mut self, faults: impl IntoIterator<Item = Fault>) -> Self {
        self.excluded_faults.extend(faults);
        self
    }

    /// Adds a kind of fault. `inject` says what it did, or returns `None` if it found no target.
    pub fn fault(
        mut self,
        name: &'static str,
        inject: impl Fn(&mut World) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.custom_faults.push((name, Arc::new(inject)));
        self
    }

    /// Lists labels for [`Process::mark`], such as a state machine's transitions. The report names
    /// those that no run reached.
    pub fn covers(mut self, marks: impl IntoIterator<Item: Into<String>>) -> Self {
        self.marks.extend(marks.into_iter().map(Into::into));
        self
    }

    /// Sets how long nothing must change for the cluster to be at rest: 150 seconds by default.
    /// Make it longer than your controller's longest back-off or timer.
    pub fn quiet_for(mut self, span: impl Span) -> Self {
        self.quiet = Some(self.span(span).max(Duration::from_millis(100)));
        self
    }

    /// Sets how long the cluster may go on without progress after the last step or fault: 30 minutes
    /// by default. Work on one object after another is progress, however many there are.
    pub fn converges_within(mut self, span: impl Span) -> Self {
        self.patience = Some(self.span(span));
        self
    }

    /// Sets the number of seeds.
    pub fn seeds(mut self, count: u64) -> Self {
        self.seeds = count;
        self
    }

    fn span(&mut self, span: impl Span) -> Duration {
        span.duration().map_err(|mistake| self.mistakes.push(mistake)).unwrap_or_default()
    }
}
