//! The options of what was just added to a graph.

use std::{marker::PhantomData, sync::Arc, time::Duration};

use super::{Condition, Node, Reply, Work};
use crate::{Context, Input, Inputs, Item, Output, Result, input::Awaits};

/// A sub-reconciler, a fan-out or a nested graph that has just been added.
pub struct Entry<'a, P, T, Sort = ()> {
    pub(super) nodes: &'a mut [Node<P>],
    pub(super) output: Output<T>,
    pub(super) sort: PhantomData<Sort>,
}

impl<P: 'static, T, Sort> Entry<'_, P, T, Sort> {
    /// The handle by which later entries take its value, or come after it.
    pub fn output(self) -> Output<T> {
        self.output
    }

    /// Runs it only while another entry is Ready.
    pub fn after<U>(self, other: &Output<U>) -> Self {
        self.each(|node| node.needs.edges.push(other.whole.clone()))
    }

    /// Runs it only while `condition` holds. Otherwise it and all that comes after it are torn down.
    pub fn when(self, condition: impl Fn(&P) -> bool + Send + Sync + 'static) -> Self {
        let condition: Condition<P> = Arc::new(condition);
        self.each(|node| node.conditions.push(condition.clone()))
    }

    /// Cancels a pass that takes longer than this: one minute by default.
    pub fn deadline(self, deadline: Duration) -> Self {
        self.each(|node| node.deadline = node.deadline.or(Some(deadline)))
    }

    /// Goes on reconciling it while the primary is being deleted, in place of a teardown. The
    /// finalizer holds until it is Ready. What it comes after must do the same.
    pub fn outlasts_deletion(self) -> Self {
        self.each(|node| node.outlasts_deletion = true)
    }

    /// Leaves it out of the summary condition. It keeps its own.
    pub fn optional(self) -> Self {
        self.each(|node| node.in_summary = false)
    }

    fn each(self, edit: impl FnMut(&mut Node<P>)) -> Self {
        self.nodes[self.output.whole.from.clone()].iter_mut().for_each(edit);
        self
    }

    fn undone_by<I>(self, work: Work<P>, mut input: Input<I>) -> Self {
        input.needs.edges.iter_mut().for_each(|edge| edge.awaits = Awaits::Rest);
        let node = &mut self.nodes[self.output.entry];
        node.needs.add(input.needs);
        node.teardown = Some(work);
        self
    }
}

impl<P: 'static, T> Entry<'_, P, T> {
    /// Undoes its work when its [`when`](Self::when) condition ends, or the primary is deleted under
    /// a [`finalizer`](crate::GraphBuilder::finalizer). This runs until it is Ready, after the teardown of its
    /// dependants. Then its children are deleted, as they are without one.
    pub fn teardown<
        I: Inputs,
        R: Reply<Value = ()>,
        F: Future<Output = Result<R>> + Send + 'static,
    >(
        self,
        inputs: I,
        pass: impl Fn(I::Given, Arc<P>, Context) -> F + Send + Sync + 'static,
    ) -> Self {
        let input = inputs.into_input();
        self.undone_by(Work::single(&input, pass), input)
    }
}

impl<P: 'static, T: Send + Sync + 'static> Entry<'_, P, (), Item<T>> {
    /// Undoes its work for each item, at the same times as a sub-reconciler's teardown.
    pub fn teardown<
        I: Inputs,
        R: Reply<Value = ()>,
        F: Future<Output = Result<R>> + Send + 'static,
    >(
        self,
        inputs: I,
        pass: impl Fn(I::Given, Arc<P>, Item<T>, Context) -> F + Send + Sync + 'static,
    ) -> Self {
        let input = inputs.into_input();
        self.undone_by(Work::each(&input, pass), input)
    }

    /// Keeps a count of its items by reason in this field of the status.
    pub fn tally(self, field: &str) -> Self {
        self.each(|node| node.tally = Some(field.into()))
    }

    /// Lists up to 20 of its items that have a message, worst first, in this field of the status. Each
    /// has a `name`, a `reason` and a `message`.
    pub fn remarks(self, field: &str) -> Self {
        self.each(|node| node.remarks = Some(field.into()))
    }
}
