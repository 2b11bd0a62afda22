//! Authorization: RBAC, and the node authorizer.

mod escalation;
mod nodes;
pub(crate) mod rules;
pub(crate) mod tokens;
mod usage;

use std::{cell::RefCell, collections::BTreeMap, sync::Arc};

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

pub(crate) use self::rules::Ask;
use self::rules::{BINDINGS, CLUSTER_BINDINGS, CLUSTER_ROLES, Grant, ROLES};
pub use self::usage::RightsUsed;
use super::{
    ApiServer, Caller, Target,
    error::{ApiError, Result},
    store::Store,
    user::User,
};

#[derive(Clone, Default)]
pub(crate) struct Access(RefCell<State>);

#[derive(Clone, Default)]
struct State {
    /// What is known while the roles and bindings are those of this stamp.
    permits: BTreeMap<User, Permits>,
    stamp: [u64; 4],
    usage: RightsUsed,
    /// The last refusal that nobody has been told of: the process, and why.
    refusal: Option<(String, String)>,
}

#[derive(Clone)]
struct Permits {
    grants: Arc<[Grant]>,
    /// What these have allowed before. The object is named only where a rule names it.
    habits: IndexSet<String, FxBuildHasher>,
}

impl State {
    fn permits_of(&mut self, store: &Store, user: &User) -> &mut Permits {
        let stamp =
            [ROLES, CLUSTER_ROLES, BINDINGS, CLUSTER_BINDINGS].map(|it| store.last_write(it));
        if std::mem::replace(&mut self.stamp, stamp) != stamp {
            self.permits.clear();
        }
        self.permits.entry(user.clone()).or_insert_with(|| {
            let grants = rules::grants(store, user);
            self.usage.note_grants(tallied_as(user), &grants);
            Permits { grants: grants.into(), habits: IndexSet::default() }
        })
    }
}

impl Access {
    pub(crate) fn usage(&self) -> RightsUsed {
        self.0.borrow().usage.clone()
    }

    pub(crate) fn take_refusal(&mut self) -> Option<(String, String)> {
        self.0.get_mut().refusal.take()
    }

    /// For when versions have gone back, and so no stamp can be trusted.
    pub(crate) fn forget_grants(&mut self) {
        self.0.get_mut().permits.clear();
    }
}

/// No object has this name, so a rule that allows it allows every name.
const NO_OBJECT: &str = "\0/";

/// All kubelets have the same roles, and so are counted as one.
fn tallied_as(user: &User) -> &str {
    user.node_name().map_or(user.name(), |_| "system:nodes")
}

impl ApiServer {
    /// Why a user may do something, if it may. Asking is not doing, and is not recorded.
    pub(crate) fn reason_to_allow(&self, user: &User, ask: &Ask) -> Option<String> {
        if user.is_unlimited() || self.node_may(user, ask) {
            return Some(String::new());
        }
        let grant = rules::grants(&self.store, user).into_iter().find(|it| it.allows(ask))?;
        Some(format!("RBAC: allowed by {}", grant.source))
    }

    fn node_may(&self, user: &User, ask: &Ask) -> bool {
        user.node_name().is_some_and(|node| nodes::allows(&self.store, node, ask))
    }

    /// Whether a user may do something. If so, that right counts as used.
    fn exercises(&self, user: &User, ask: &Ask) -> bool {
        let state = &mut *self.access.0.borrow_mut();
        let Permits { grants, habits } = state.permits_of(&self.store, user);
        let general = [ask.verb, ask.group, ask.resource, ask.namespace].join("\0");
        let particular = || [&general, ask.name].join("\0");
        if habits.contains(&general) || habits.contains(&particular()) {
            return true;
        }
        let allows = |ask: &Ask| grants.iter().any(|it| it.allows(ask));
        let is_granted = allows(ask);
        if is_granted {
            let is_general = allows(&Ask { name: NO_OBJECT, ..*ask });
            habits.insert(if is_general { general } else { particular() });
        }
        let may = is_granted || self.node_may(user, ask);
        if may {
            state.usage.note(tallied_as(user), ask, true);
        }
        may
    }

    pub(crate) fn authorize(&self, caller: &Caller, ask: &Ask) -> Result<()> {
        if caller.user.is_unlimited() || self.exercises(&caller.user, ask) {
            return Ok(());
        }
        let (user, Ask { verb, group, resource, namespace, name }) = (caller.user.name(), ask);
        let message = if ask.is_path() {
            format!("forbidden: User {user:?} cannot {verb} path {resource:?}")
        } else {
            let plural = resource.split('/').next().unwrap_or_default();
            let dot = if group.is_empty() { "" } else { "." };
            let name = if name.is_empty() { String::new() } else { format!(" {name:?}") };
            let scope = match *namespace {
                "" => "at the cluster scope".into(),
                namespace => format!("in the namespace {namespace:?}"),
            };
            format!(
                "{plural}{dot}{group}{name} is forbidden: User {user:?} cannot {verb} resource {resource:?} \
                 in API group {group:?} {scope}"
            )
        };
        Err(self.refuse(caller, &[*ask], ApiError::new(403, "Forbidden", message)))
    }

    pub(crate) fn authorize_at(&self, caller: &Caller, verb: &str, target: Target) -> Result<()> {
        if caller.user.is_unlimited() {
            return Ok(());
        }
        let Target { resource, namespace, name, subresource } = target;
        let path = [&*resource.plural, subresource].join("/");
        // A namespace is in its own scope.
        let namespace = if &*resource.id == "namespaces" { name } else { namespace };
        self.authorize(
            caller,
            &Ask {
                verb,
                group: &resource.group,
                resource: path.trim_end_matches('/'),
                namespace,
                name,
            },
        )
    }

    fn refuse(&self, caller: &Caller, lacking: &[Ask], error: ApiError) -> ApiError {
        let state = &mut *self.access.0.borrow_mut();
        lacking.iter().for_each(|ask| state.usage.note(tallied_as(&caller.user), ask, false));
        if !caller.is_impersonating {
            state.refusal = Some((caller.actor.name().into(), error.to_string()));
        }
        error
    }
}
