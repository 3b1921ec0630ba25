//! The kinds of fault, and how likely one seed makes each.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::rngs::StdRng;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub(super) enum FaultKind {
    #[display("a write fails before it lands")]
    WriteFails,
    #[display("a write lands and its answer is lost")]
    AnswerLost,
    #[display("a write fails and lands later")]
    WriteLandsLate,
    #[display("a read fails")]
    ReadFails,
    #[display("the store is slow")]
    SlowStore,
    #[display("the store's actor panics")]
    StorePanics,
    #[display("a tree's actor panics")]
    TreePanics,
    #[display("an agent's actor panics")]
    AgentPanics,
    #[display("a tool or step panics")]
    BodyPanics,
    #[display("a node is killed")]
    Kill,
    #[display("a node is frozen")]
    Freeze,
    #[display("a node is cut off from the store")]
    Partition,
    #[display("a node is shut down")]
    Shutdown,
    #[display("a node's clock jumps")]
    ClockJump,
    #[display("a node gets other code")]
    Deploy,
    #[display("the provider has an outage")]
    Outage,
    #[display("the store is full")]
    FullStore,
}

/// The faults that strike a node or the whole cluster, with how often each does in a second, at most.
pub(super) const IN_TIME: [(FaultKind, f64); 8] = [
    (FaultKind::Kill, 0.8),
    (FaultKind::Freeze, 0.6),
    (FaultKind::Partition, 0.5),
    (FaultKind::Shutdown, 0.3),
    (FaultKind::ClockJump, 0.4),
    (FaultKind::Deploy, 0.3),
    (FaultKind::Outage, 0.2),
    (FaultKind::FullStore, 0.15),
];

/// The faults that strike one operation, with the chance of each, at most.
const IN_OPERATIONS: [(FaultKind, f64); 9] = [
    (FaultKind::WriteFails, 0.08),
    (FaultKind::AnswerLost, 0.08),
    (FaultKind::WriteLandsLate, 0.04),
    (FaultKind::ReadFails, 0.02),
    (FaultKind::SlowStore, 0.02),
    (FaultKind::StorePanics, 0.02),
    (FaultKind::TreePanics, 0.03),
    (FaultKind::AgentPanics, 0.05),
    (FaultKind::BodyPanics, 0.05),
];

/// Each seed leaves some kinds out, since one kind can keep another from ever doing harm.
pub(super) fn rates(random: &mut StdRng) -> BTreeMap<FaultKind, f64> {
    let rate =
        |(fault, most): (FaultKind, f64)| random.random_bool(0.65).then(|| (fault, most * random.random::<f64>()));
    IN_TIME.into_iter().chain(IN_OPERATIONS).filter_map(rate).collect()
}
