//! How the models tell the invariants of what no API object shows.

use reconvoy_sim::{Model, Sim, StateCopier, World};

use super::Host;

/// Something that has happened on a node, and the daemon that did it, if one did.
pub(crate) enum Happening<'a> {
    /// A program has started or stopped.
    HostChanged {
        before: Host,
        after: Host,
        by: &'a str,
    },
    /// kube-proxy has been enabled or disabled as a service of the host.
    HostServiceChanged {
        by: &'a str,
    },
    KubeletRestarted {
        changes_flags: bool,
        by: &'a str,
    },
    /// For longer than a router takes to restart, nothing has followed the changes of endpoints.
    EndpointsMissed,
}

#[derive(Clone, Default)]
struct Referee(Option<fn(&mut World, &str, Happening)>);

impl Model for Referee {
    fn states(&self) -> Vec<StateCopier> {
        vec![StateCopier::of::<Self>()]
    }
}

pub(crate) fn appoint(sim: Sim, judge: fn(&mut World, &str, Happening)) -> Sim {
    sim.model(Referee(None)).setup(move |world| {
        world.state_mut::<Referee>().0 = Some(judge);
        Ok(())
    })
}

pub(crate) fn tell(world: &mut World, node: &str, happening: Happening) {
    if let Some(judge) = world.state::<Referee>().and_then(|it| it.0) {
        judge(world, node, happening);
    }
}
