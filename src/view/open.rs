//! The runs and calls of a trace that later entries refer back to.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use crate::journal::{ParentCall, RootRelation};
use crate::{CallId, MemberId, RunId};
#[derive(Debug, Clone, Default)]
pub(super) struct Open {
    pub(super) runs: HashMap<MemberId, OpenRun>,
    pub(super) calls: HashMap<CallId, OpenCall>,
    pub(super) messages: HashMap<RunId, usize>,
    /// The waits that need a person.
    pub(super) waiting: HashSet<usize>,
    /// The model that last answered each agent.
    pub(super) models: HashMap<Arc<str>, Arc<str>>,
    /// How many replies have spoken for the root.
    pub(super) turns: usize,
}

#[derive(Debug, Clone)]
pub(super) struct OpenRun {
    pub(super) id: RunId,
    pub(super) step: usize,
    pub(super) parent_call: Option<ParentCall>,
    pub(super) speaker: Arc<str>,
    /// Its latest wait for another try or for other code, which may have ended.
    pub(super) wait: Option<usize>,
    pub(super) relation: RootRelation,
    /// Its latest turn, which may have ended.
    pub(super) turn: Option<usize>,
    /// Its latest calls: the position of the reply, and a hash of the tool, arguments and result.
    pub(super) recent: VecDeque<(u64, u64)>,
}

#[derive(Debug, Clone)]
pub(super) struct OpenCall {
    pub(super) step: usize,
    /// Its latest wait, for an approval or anything else, which may have ended.
    pub(super) wait: Option<usize>,
    /// A hash of the arguments.
    pub(super) arguments: u64,
    pub(super) started: bool,
    pub(super) is_running: bool,
    pub(super) delegates: bool,
}
