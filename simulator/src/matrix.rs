//! Every way of getting from one release of a controller to another.

use std::{sync::Arc, time::Duration};

use crate::{
    Exit, Process, Sim, Step,
    process::{Program, program},
    step::{Action, When},
};

/// Releases of one process, from which to make a [`Sim`] for each upgrade between any two.
///
/// Each pair is tried rolling, all at once, and rolling and back again; and each of those with the
/// new release's manifests, such as its CRDs, applied first or last. A rollback leaves them in
/// place, as Helm does CRDs.
#[derive(Clone)]
#[must_use]
pub struct Matrix {
    process: String,
    releases: Vec<Release>,
}

#[derive(Clone)]
struct Release {
    name: String,
    manifests: Arc<str>,
    program: Program,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Rolling,
    AllAtOnce,
    RolledBack,
}

impl Matrix {
    /// A matrix for the process of this name.
    pub fn new(process: &str) -> Self {
        Self { process: process.into(), releases: Vec::new() }
    }

    /// Adds a release with its YAML manifests. Add the oldest first.
    pub fn release<F: Future<Output: Exit> + 'static>(
        mut self,
        name: &str,
        manifests: &str,
        main: impl Fn(Process) -> F + Send + Sync + 'static,
    ) -> Self {
        self.releases.push(Release {
            name: name.into(),
            manifests: manifests.into(),
            program: program(main),
        });
        self
    }

    /// One simulation per cell, each made of `base`, which should not start the process itself.
    pub fn sims(&self, base: &Sim) -> Vec<Sim> {
        let mut sims = Vec::new();
        for (index, old) in self.releases.iter().enumerate() {
            for new in &self.releases[index + 1..] {
                for way in [Way::Rolling, Way::AllAtOnce, Way::RolledBack] {
                    let orders: &[bool] =
                        if old.manifests == new.manifests { &[true] } else { &[true, false] };
                    sims.extend(
                        orders.iter().map(|first| self.cell(base.clone(), [old, new], way, *first)),
                    );
                }
            }
        }
        sims
    }

    /// Checks every cell, for a `#[test]`.
    ///
    /// # Panics
    /// As [`Sim::check`] does.
    #[track_caller]
    pub fn check(&self, base: &Sim) {
        self.sims(base).iter().for_each(Sim::check);
    }

    fn cell(&self, base: Sim, [old, new]: [&Release; 2], way: Way, manifests_first: bool) -> Sim {
        let replace = |with: &Release| {
            let roll =
                Action::Roll(self.process.clone(), with.program.clone(), Step::DEFAULT_OVERLAP);
            Step::new(format!("replace {} with {}", self.process, with.name), roll)
        };
        let (how, upgrade) = match way {
            Way::Rolling => ("rolling", replace(new)),
            Way::AllAtOnce => ("all at once", replace(new).overlap(Duration::ZERO)),
            Way::RolledBack => ("rolled back", replace(new)),
        };
        let manifests =
            Step::apply(&*new.manifests).described(&format!("apply the manifests of {}", new.name));
        let (order, steps) = if manifests_first {
            ("first", [manifests, upgrade])
        } else {
            ("last", [upgrade, manifests])
        };
        let name = format!("{}: {} to {}, {how}, manifests {order}", base.name, old.name, new.name);
        let mut sim = base.named(&name).load(&*old.manifests);
        // The base's own objects may need these CRDs.
        sim.setups.rotate_right(1);
        sim.processes.push((self.process.clone(), old.program.clone(), 1));
        let steps = steps.into_iter().chain((way == Way::RolledBack).then(|| replace(old)));
        // They come first, so that they do not wait for the base's own steps.
        sim.steps.splice(..0, steps.map(|step| (When::AtRest, step)));
        sim
    }
}
