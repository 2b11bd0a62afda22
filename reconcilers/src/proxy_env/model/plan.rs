//! Whether a workload's pods have to be replaced, and what its template is then to hold.

use super::{
    edit::{Edit, Imported},
    local::Locality,
    member::Member,
    note,
    offer::Offer,
    workload::{Sort, Workload},
};
use crate::model::Health;

/// What a workload's containers should have.
#[derive(Default)]
pub(crate) struct Goal {
    pub(crate) offer: Offer,
    /// Under admission, what the other modes would write. A template that has it is good enough.
    pub(crate) if_in_template: Option<Offer>,
}

/// A pod that did not get its entries by a pin.
pub(crate) struct Stray {
    has_missed: bool,
    is_of_this_template: bool,
}

impl Stray {
    pub(crate) fn of(pod: &Member, workload: &Workload) -> Self {
        Self { has_missed: pod.has_missed, is_of_this_template: pod.edition == workload.edition }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Finding {
    Current,
    OutdatedTemplate,
    /// The template is right, and some of its pods are not.
    OutdatedPods,
    /// The same, where no change of the template would replace them.
    PodsOutOfReach,
}

pub(crate) struct Plan<'a> {
    goal: Goal,
    imported: Imported,
    /// What its containers are to have.
    pub(crate) wanted: Edit<'a>,
    /// What its template is to hold, if not the same.
    template: Option<Edit<'a>>,
    finding: Finding,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(
        workload: &'a Workload,
        goal: Goal,
        pin: Option<&String>,
        imported: Imported,
    ) -> Self {
        let edit = |offer: &Offer| Edit::new(workload, offer, &imported);
        let (wanted, emptied) = (edit(&goal.offer), || edit(&Offer::default()));
        let (template, is_current) = match (&goal.if_in_template, pin) {
            (None, _) => (None, pin.is_none() && !wanted.restarts()),
            (Some(written), None) if workload.has_our_entries() => {
                let as_it_is =
                    [written, &goal.offer].into_iter().map(edit).find(|it| !it.restarts());
                let is_current = as_it_is.is_some();
                (Some(as_it_is.unwrap_or_else(emptied)), is_current)
            }
            (Some(_), None) => (Some(emptied()), wanted.wants_nothing()),
            (Some(_), Some(pin)) => {
                // A change that none of its containers would see is not worth a restart.
                let serves = |pin: Offer| {
                    pin == goal.offer
                        || (pin.local_names_but == goal.offer.local_names_but
                            && edit(&pin).agrees_with(&wanted))
                };
                (Some(emptied()), !workload.has_our_entries() && note::read(pin).is_ok_and(serves))
            }
        };
        let finding = if is_current { Finding::Current } else { Finding::OutdatedTemplate };
        Self { goal, imported, wanted, template, finding }
    }

    /// Whether `NO_PROXY` itself is about to be written.
    pub(crate) fn needs_local_names(&self) -> bool {
        self.template.is_none() && self.restarts() && self.goal.offer.local_names_but.is_some()
    }

    pub(crate) fn localised(mut self, locality: &Locality) -> Self {
        self.goal.offer = self.goal.offer.localised(locality);
        Self { wanted: Edit::new(self.wanted.workload, &self.goal.offer, &self.imported), ..self }
    }

    /// The plan for a template that is right, once its pods are known.
    pub(crate) fn given(self, strays: impl Iterator<Item = Stray>) -> Self {
        let (workload, wants_nothing) = (self.wanted.workload, self.wanted.wants_nothing());
        let is_out_of_reach = workload.sort == Sort::Job || workload.health == Health::Idle;
        let mut wrong = strays.filter(|it| it.has_missed != wants_nothing);
        let finding = match wrong.any(|it| it.is_of_this_template || is_out_of_reach) {
            true if is_out_of_reach => Finding::PodsOutOfReach,
            true => Finding::OutdatedPods,
            false => self.finding,
        };
        Self { finding, ..self }
    }

    pub(crate) fn restarts(&self) -> bool {
        matches!(self.finding, Finding::OutdatedTemplate | Finding::OutdatedPods)
    }

    pub(crate) fn only_restarts(&self) -> bool {
        self.finding == Finding::OutdatedPods
    }

    pub(crate) fn offer(&self) -> &Offer {
        &self.goal.offer
    }

    pub(crate) fn template(&self) -> &Edit<'a> {
        self.template.as_ref().unwrap_or(&self.wanted)
    }

    /// What the template is to have as its pin, if it changes.
    pub(crate) fn pin(&self) -> Option<&Offer> {
        self.template.as_ref().map(|_| &self.goal.offer)
    }

    /// The reason and message of a workload that has nothing left to change.
    pub(crate) fn remark(&self) -> Option<(&'static str, String)> {
        let missed = "a pod has missed the webhook or a change, and its workload does not replace pods; delete it";
        (self.finding == Finding::PodsOutOfReach)
            .then(|| ("Missed", missed.into()))
            .or_else(|| self.wanted.remark())
    }
}
