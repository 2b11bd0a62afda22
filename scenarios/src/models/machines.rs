//! Nodes on which kubelet and kube-proxy are host services: their disks, services and daemons.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use reconvoy_reconcilers::{
    agent::{Action, File, Service, ServiceState},
    node_config::{CONFIG_MAP, Data, K8SD_CONFIG_MAP},
};
use reconvoy_sim::{Change, Model, Responder, World};
use serde_json::{Value, json};

use super::{
    SYSTEM,
    datapath::{
        Host, Mode, change_host, host,
        referee::{self, Happening},
        start_kube_proxy, stop_kube_proxy,
    },
};

pub(crate) const KUBELET_FILE: File = File::Arguments(Service::Kubelet);
const KUBELET_ARGUMENTS: &str = "# Edited by hand\n--max-pods=300\n--cluster-dns=\"10.96.0.10\"\n";

pub(crate) struct HostServices;

/// What manages a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Daemon {
    K8sd135,
    K8sd136,
    Reconvoy,
}

/// What a daemon is told from outside.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    /// The power is gone, the node is removed, or the daemon is replaced.
    End,
    RefreshCertificates,
}

#[derive(Default)]
pub(crate) struct Machines(pub(crate) BTreeMap<String, Machine>);

pub(crate) struct Machine {
    pub(crate) daemon: Daemon,
    /// Rises when the daemon ends, after which its calls have no effect.
    pub(crate) life: u64,
    pub(crate) is_on: bool,
    /// What it was given to join with, until it has.
    pub(crate) invitation: Option<Data>,
    pub(crate) files: BTreeMap<File, String>,
    services: BTreeMap<Service, ServiceState>,
    starts: u64,
    /// Who started kube-proxy after the Reconvoy agent had stopped it, or although it was off.
    pub(crate) intruder: Option<&'static str>,
    pub(crate) listener: Option<Responder<Order>>,
}

impl Daemon {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::K8sd135 => "k8sd 1.35",
            Self::K8sd136 => "k8sd 1.36",
            Self::Reconvoy => "the Reconvoy agent",
        }
    }
}

impl Machine {
    pub(crate) fn service(&self, service: Service) -> ServiceState {
        let is_modelled = matches!(service, Service::Kubelet | Service::KubeProxy);
        self.services.get(&service).cloned().unwrap_or_else(|| {
            if is_modelled { ServiceState::new(false, None) } else { ServiceState::default() }
        })
    }

    /// The launcher passes on each line of the file, without its quotes.
    fn launch(&mut self, service: Service) {
        let text = self.files.get(&File::Arguments(service)).map_or("", String::as_str);
        let arguments: Vec<_> =
            text.lines().filter(|it| it.starts_with('-')).map(|it| it.replace('"', "")).collect();
        // Kubelet exits when it is given a provider that it does not know.
        let is_known = |it: &String| {
            it.strip_prefix("--cloud-provider=").is_none_or(|name| name == "external")
        };
        self.starts += 1;
        let state = ServiceState::new(
            self.service(service).enabled,
            arguments.iter().all(is_known).then_some((self.starts, arguments)),
        );
        self.services.insert(service, state);
    }

    pub(crate) fn order(&mut self, order: Order) {
        self.life += u64::from(order == Order::End);
        self.listener.take().into_iter().for_each(|it| it.send(order));
    }
}

pub(crate) fn machine<'a>(world: &'a mut World, node: &str) -> Option<&'a mut Machine> {
    world.state_mut::<Machines>().0.get_mut(node)
}

fn config_map(world: &World, name: &str) -> Option<Data> {
    serde_json::from_value(world.get("configmaps", SYSTEM, name)?["data"].clone()).ok()
}

/// Whether a node that joins with this configuration starts kube-proxy.
fn starts_kube_proxy(config: &Data) -> bool {
    let payload = config
        .get("payload")
        .and_then(|it| serde_json::from_slice::<Value>(&BASE64_STANDARD.decode(it).ok()?).ok());
    payload.is_none_or(|it| it["kubeProxy"] != "Parked")
        && config.get("kube-proxy-enabled").is_none_or(|it| it != "false")
}

fn invitation(world: &World, daemon: Daemon) -> Data {
    let is_steered = |it: &Data| {
        it.get("payload")
            .and_then(|it| BASE64_STANDARD.decode(it).ok())
            .is_some_and(|it| !String::from_utf8_lossy(&it).contains("\"kubeProxy\":null"))
    };
    let ours =
        config_map(world, CONFIG_MAP).filter(|it| daemon == Daemon::Reconvoy && is_steered(it));
    ours.or_else(|| config_map(world, K8SD_CONFIG_MAP)).unwrap_or_default()
}

/// Whether kube-proxy would start on this node at boot; `None` where it is no host service.
pub(crate) fn places_kube_proxy(world: &World, node: &str) -> Option<bool> {
    Some(match world.state::<Machines>()?.0.get(node) {
        Some(machine) => {
            machine.service(Service::KubeProxy).enabled
                || machine.invitation.as_ref().is_some_and(starts_kube_proxy)
        }
        None => starts_kube_proxy(&invitation(world, Daemon::Reconvoy)),
    })
}

pub(crate) fn control(
    world: &mut World,
    node: &str,
    service: Service,
    action: Action,
    by: &'static str,
) {
    let Some(machine) = machine(world, node).filter(|it| it.service(service).installed) else {
        return;
    };
    let before = machine.service(service);
    match action {
        Action::Start => {
            machine.services.insert(service, ServiceState::new(true, before.process.clone()));
            if before.process.is_none() {
                machine.launch(service);
            }
        }
        Action::Restart => machine.launch(service),
        _ => drop(machine.services.insert(service, ServiceState::new(false, None))),
    }
    let (after, is_uninvited) =
        (machine.service(service), !machine.invitation.as_ref().is_some_and(starts_kube_proxy));
    if service == Service::Kubelet && after.process != before.process {
        let changes_flags =
            before.process.is_some_and(|(_, old)| after.process.is_none_or(|(_, new)| old != new));
        referee::tell(world, node, Happening::KubeletRestarted { changes_flags, by });
    } else if service == Service::KubeProxy && after != before {
        if before.process.is_none() || after.process.is_none() {
            machine.intruder = Some(by)
                .filter(|by| by.starts_with("k8sd") && after.process.is_some() && is_uninvited);
        }
        match after.process {
            Some(_) if after.process == before.process => {}
            Some(_) => drop(start_kube_proxy(world, node, Mode::Iptables, by)),
            None => stop_kube_proxy(world, node, by),
        }
        referee::tell(world, node, Happening::HostServiceChanged { by });
    }
}

pub(crate) fn remove_rules(world: &mut World, node: &str, by: &str) {
    change_host(world, node, Host { cleaning: true, ..host(world, node).cleaned() }, by);
    change_host(world, node, Host { cleaning: false, ..host(world, node) }, by);
}

pub(crate) fn install(world: &mut World, node: &str, daemon: Daemon) {
    let Some(machine) = machine(world, node) else { return };
    machine.daemon = daemon;
    machine.order(Order::End);
    world.note(node, format!("now has {}", daemon.name()));
    let version = if daemon == Daemon::K8sd135 { "v1.35.0" } else { "v1.36.0" };
    if let Some(node) = world.get("nodes", "", node).cloned() {
        world
            .write_as("kubelet")
            .merge_status(&node, json!({"nodeInfo": {"kubeletVersion": version}}))
            .ok();
    }
}

/// Gives a node its machine. One that was there from the start is a member already.
pub(crate) fn add(world: &mut World, node: &str, daemon: Daemon) {
    let is_member = world.is_setting_up();
    let machine = Machine {
        daemon,
        life: 0,
        is_on: true,
        invitation: (!is_member).then(|| invitation(world, daemon)),
        files: [(KUBELET_FILE, KUBELET_ARGUMENTS.into())].into(),
        services: BTreeMap::new(),
        starts: 0,
        intruder: None,
        listener: None,
    };
    world.state_mut::<Machines>().0.insert(node.into(), machine);
    install(world, node, daemon);
    for service in [Service::Kubelet, Service::KubeProxy].into_iter().filter(|_| is_member) {
        control(world, node, service, Action::Start, "the installer");
    }
}

impl Model for HostServices {
    fn observe(&self, world: &mut World, change: &Change) {
        let name = change.object().name();
        if !change.is("nodes") {
        } else if change.after.is_none() {
            world
                .state_mut::<Machines>()
                .0
                .remove(name)
                .into_iter()
                .for_each(|mut it| it.order(Order::End));
        } else if change.before.is_some()
            && change.alters("/status/nodeInfo/bootID")
            && let Some(machine) = machine(world, name)
        {
            machine.is_on = true;
            let enabled: Vec<_> = machine
                .services
                .iter()
                .filter(|(_, it)| it.enabled)
                .map(|(service, _)| *service)
                .collect();
            enabled.iter().for_each(|service| machine.launch(*service));
            let by = machine.intruder.unwrap_or("systemd");
            if enabled.contains(&Service::KubeProxy) {
                start_kube_proxy(world, name, Mode::Iptables, by);
            }
        }
    }

    fn power_off(&self, world: &mut World, node: &str) {
        let Some(machine) = machine(world, node) else { return };
        machine.is_on = false;
        machine.services.values_mut().for_each(|service| service.process = None);
        machine.order(Order::End);
    }
}
