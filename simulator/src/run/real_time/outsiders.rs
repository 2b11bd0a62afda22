//! Starting external programs, and acting on what they do.

use std::{collections::BTreeSet, io, sync::Arc, time::Duration};

use super::log;
use crate::{
    Moment, Oracle,
    process::{
        Request,
        child::{Birth, Launcher, News, Tell},
    },
    run::{
        Run,
        fleet::End,
        running::{Outsider, Running},
    },
    world::{SCENARIO_RUNS, journal::Event},
};

/// A program that has made no request after this long has not found the cluster.
const SLOWEST_START: Duration = Duration::from_secs(60);
/// To give up after a fault and be restarted is a way to recover, unless it goes on for so many starts.
const CRASH_LOOP: u32 = 3;

impl Run<'_> {
    pub(in crate::run) fn launch(
        &self,
        index: usize,
        launcher: &dyn Launcher,
        identity: &str,
    ) -> io::Result<Outsider> {
        let post = self.real_time.as_ref().ok_or(io::ErrorKind::Unsupported)?.post.clone();
        let member = &self.members[index];
        let life = member.life;
        let tell: Tell = Arc::new(move |news| drop(post.send((index, life, news))));
        let (identity, user) = (identity.replace('.', "-"), member.role.user.clone());
        let child = launcher.launch(Birth { identity, user, tell: tell.clone() })?;
        Ok(Outsider { child, tell, is_terminated: false, read: BTreeSet::new(), has_asked: false })
    }

    fn outsider(&mut self, index: usize, life: usize) -> Option<&mut Outsider> {
        let member = &mut self.members[index];
        match &mut member.instance {
            Some(Running::Outside(outsider)) if member.life == life => Some(outsider),
            _ => None,
        }
    }

    pub(super) fn hear(&mut self, index: usize, life: usize, news: News) {
        let name = self.name_of(index);
        match news {
            News::Log(line) => {
                if log::tells_of_a_bug(&line, self.fired.is_empty()) {
                    // The lines that follow say where.
                    self.after(Duration::from_millis(50), move |run| {
                        run.world.violate(Oracle::NoPanic.name(), &run.name_of(index), "its log tells of a panic");
                    });
                }
                self.log(&name, line);
            }
            News::Replied(call, reply) => self.note_reply(&call, reply),
            _ if self.outsider(index, life).is_none() => {}
            News::Started => self.after(SLOWEST_START.max(self.sim.patience()), move |run| {
                if run.outsider(index, life).is_some_and(|it| !it.has_asked) {
                    run.complain(index, "makes no request; it must take its cluster from $KUBECONFIG, or from an argument {kubeconfig}");
                }
            }),
            News::Request(request) => self.take_request(index, *request),
            News::Exited(failure) => self.note_exit(index, failure),
            News::Broken(why) => self.complain(index, &format!("cannot be started: {why}")),
        }
    }

    /// Fails the scenario itself. There is then no story, so the message has the program's last words.
    fn complain(&mut self, index: usize, what: &str) {
        let name = self.name_of(index);
        let said = self.last_words();
        self.world.violate(SCENARIO_RUNS, &name, format!("{name} {what}{said}"));
    }

    /// A program that looks in the wrong place would else pass every run.
    pub(in crate::run) fn check_for_work(&mut self) {
        let has_worked = self.world.journal.progress.last_write > Moment::START;
        if !has_worked && !self.failed() && self.plan.faults.is_empty() && !self.members.is_empty()
        {
            let refusal = self.world.journal.entries.iter().rev().find_map(|it| match &it.event {
                Event::Refusal(text) => Some(format!("it {text}")),
                _ => None,
            });
            let hint = refusal.unwrap_or("give it objects that it acts on".into());
            self.complain(
                0,
                &format!("changes nothing in the cluster, so there is nothing to test; {hint}"),
            );
        }
    }

    fn take_request(&mut self, index: usize, request: Request) {
        let (now, life, head) = (self.world.now(), self.members[index].life, &request.head);
        let Some(outsider) = self.outsider(index, life) else { return };
        let is_first = !std::mem::replace(&mut outsider.has_asked, true);
        let is_new =
            head.method == http::Method::GET && outsider.read.insert(head.uri.path().into());
        if let Some(real_time) = self.real_time.as_mut().filter(|_| is_first || is_new) {
            real_time.stirred = now;
        }
        let link = &mut self.members[index].link;
        if let Some(span) = link.stale_from_start.take_if(|_| is_first) {
            link.stale.0 = now + span;
            link.go_blind(Moment::START, now + span);
            self.stay_busy(span);
        }
        self.carry(index, now, request);
    }

    fn note_exit(&mut self, index: usize, failure: Option<String>) {
        let (now, name, life) = (self.world.now(), self.name_of(index), self.members[index].life);
        let Some(outsider) = self.outsider(index, life).filter(|it| !it.is_terminated) else {
            return self.end(index, now, End::Exit(None));
        };
        let (has_asked, how) = (outsider.has_asked, failure.as_deref().unwrap_or("status 0"));
        if !has_asked && life == 0 && self.fired.is_empty() {
            return self.complain(index, &format!("exits with {how} before it makes any request"));
        }
        self.world.note(&name, format!("exits with {how}"));
        let member = &mut self.members[index];
        let is_disturbed = now < self.busy_until || member.link.failing.is_some();
        member.link.failing.take_if(|(left, _)| *left == 0);
        member.failures = if failure.is_some() && !is_disturbed { member.failures + 1 } else { 0 };
        if failure.is_some() && self.fired.is_empty() {
            self.world.violate(
                Oracle::NoPanic.name(),
                &name,
                format!("it exits with {how}, though no fault has struck"),
            );
        } else if member.failures >= CRASH_LOOP {
            self.world.violate(
                Oracle::NoPanic.name(),
                &name,
                format!("it keeps exiting with {how}, though the faults are over"),
            );
        }
        self.end(index, now, End::Exit(failure));
    }
}
