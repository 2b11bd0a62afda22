//! `sim test`.

use std::{collections::BTreeMap, path::Path, process::ExitCode, time::Duration};

use clap::{Arg, ArgAction, ArgMatches, Args, FromArgMatches};

use super::{
    flags::{Flags, Named},
    output::{Failure, quoted, remark},
    run::load_file,
};
use crate::{
    Catalog, Sim, Span, Step, User,
    external::{External, Network},
    scenario::Surroundings,
};

/// The flags of `test`.
#[derive(Args)]
pub struct Test {
    /// A scenario file that names its own programs, instead of a command and the flags about it
    #[arg(value_name = "FILE", required_unless_present = "command", conflicts_with_all = ["command", "load", "apply", "patch", "delete", "replicas", "service_account"])]
    scenario: Option<String>,
    /// Manifests that are there before the program starts, such as CRDs; may be repeated
    #[arg(long, value_name = "FILE")]
    load: Vec<String>,
    #[command(flatten)]
    steps: Steps,
    /// How long nothing must be written for the cluster to be at rest [default: 2s]
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| text.duration())]
    quiet_for: Option<Duration>,
    /// How long it may go on without progress [default: 15 times as long]
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| text.duration())]
    converges_within: Option<Duration>,
    /// Leave the fields with this in their dotted path out of comparisons; may be repeated
    #[arg(long, value_name = "TEXT")]
    ignore_field: Vec<String>,
    /// How many copies of the program run at once [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    replicas: Option<u8>,
    /// Give it only the rights that the loaded roles give this account
    #[arg(long, value_name = "NAMESPACE/NAME")]
    service_account: Option<String>,
    /// Let it use this machine's network, and not a loopback of its own
    #[arg(long)]
    host_network: bool,
    #[command(flatten)]
    flags: Flags,
    /// The program and its arguments. Each {port} becomes a free port, and {kubeconfig} the path in $KUBECONFIG
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

impl Test {
    pub(super) fn execute(self, catalog: &Catalog, invoked_as: &str) -> Result<ExitCode, Failure> {
        let (plan, network) = (self.flags.plan()?, self.network());
        let (name, sim) = match &self.scenario {
            Some(name) => (
                name.clone(),
                load_file(
                    catalog,
                    name,
                    Surroundings { network: Some(network), ..Default::default() },
                )?,
            ),
            None => self.describe(network).map(|sim| (sim.name.clone(), sim))?,
        };
        let sim = self.quiet_for.into_iter().fold(sim, Sim::quiet_for);
        let sim = self.converges_within.into_iter().fold(sim, Sim::converges_within);
        let sim = self.ignore_field.iter().fold(sim, |sim, it| sim.ignore_field(it));
        self.flags.execute(
            vec![Named { name, sim, replay: self.replay(invoked_as) }],
            plan,
            Some(0),
        )
    }

    fn network(&self) -> Network {
        if self.host_network {
            return Network::Host;
        }
        Network::own().unwrap_or_else(|error| {
            remark(&format!("The programs share this machine's network, since it allows no namespaces ({error}). Give them free ports with {{port}}."));
            Network::Host
        })
    }

    fn describe(&self, network: Network) -> Result<Sim, String> {
        const PROCESS: &str = "program";
        let files = Surroundings::default();
        let name =
            self.command.first().and_then(|it| Path::new(it).file_name()).unwrap_or_default();
        let mut sim = Sim::new().named(&name.to_string_lossy());
        for name in &self.load {
            sim = sim.load_file(name, &files.manifests(name)?);
        }
        for (verb, name) in &self.steps.0 {
            sim = sim.at_rest(
                (verb.step)(files.manifests(name)?).described(&format!("{} {name}", verb.flag)),
            );
        }
        if let Some(account) = &self.service_account {
            sim = sim.runs_as(
                PROCESS,
                account.parse::<User>().map_err(|why| format!("--service-account: {why}"))?,
            );
        }
        let program = External {
            command: self.command.clone(),
            env: BTreeMap::new(),
            folder: ".".into(),
            network,
        };
        sim.processes.push((PROCESS.into(), program.into(), self.replicas.unwrap_or(1).into()));
        Ok(sim)
    }

    fn replay(&self, invoked_as: &str) -> (String, String) {
        let span = |it: Duration| humantime::format_duration(it).to_string();
        let flags = (self.load.iter().map(|it| ("load", it.clone())))
            .chain(self.steps.0.iter().map(|(verb, name)| (verb.flag, name.clone())))
            .chain(self.quiet_for.map(|it| ("quiet-for", span(it))))
            .chain(self.converges_within.map(|it| ("converges-within", span(it))))
            .chain(self.ignore_field.iter().map(|it| ("ignore-field", it.clone())))
            .chain(self.replicas.map(|it| ("replicas", it.to_string())))
            .chain(self.service_account.clone().map(|it| ("service-account", it)));
        let flags = flags.flat_map(|(flag, value)| [format!("--{flag}"), value]);
        let before = self
            .scenario
            .iter()
            .cloned()
            .chain(flags)
            .chain(self.host_network.then(|| "--host-network".into()));
        let after = self
            .scenario
            .is_none()
            .then(|| "--".into())
            .into_iter()
            .chain(self.command.iter().cloned());
        let spaced = |word: String| format!(" {}", quoted(&word));
        (
            format!("{invoked_as} test{}", before.map(spaced).collect::<String>()),
            after.map(spaced).collect(),
        )
    }
}

struct Verb {
    flag: &'static str,
    help: &'static str,
    step: fn(String) -> Step,
}

static VERBS: [Verb; 3] = [
    Verb {
        flag: "apply",
        help: "A step: apply these manifests. Steps go in the order given, each once the cluster is at rest",
        step: Step::apply,
    },
    Verb {
        flag: "patch",
        help: "A step: take these manifests as merge patches",
        step: Step::patch,
    },
    Verb {
        flag: "delete",
        help: "A step: delete the objects of these manifests",
        step: Step::delete,
    },
];

/// Each verb with its file. Derived flags would forget their order.
struct Steps(Vec<(&'static Verb, String)>);

impl FromArgMatches for Steps {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let of = |verb: &'static Verb| {
            let files = matches.get_many::<String>(verb.flag).into_iter().flatten();
            matches
                .indices_of(verb.flag)
                .into_iter()
                .flatten()
                .zip(files.map(move |it| (verb, it.clone())))
        };
        let by_place: BTreeMap<_, _> = VERBS.iter().flat_map(of).collect();
        Ok(Self(by_place.into_values().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|steps| *self = steps)
    }
}

impl Args for Steps {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(VERBS.iter().map(|it| {
            Arg::new(it.flag)
                .long(it.flag)
                .value_name("FILE")
                .action(ArgAction::Append)
                .help(it.help)
        }))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}
