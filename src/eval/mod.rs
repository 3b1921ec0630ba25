//! Measuring agents: run them on [`Case`]s, grade the results, and compare.
//!
//! A *trial* is one try of one agent at one case. It is a session of keyed runs, whose id follows from the eval's name
//! and the case's input. So an [`Eval`] keeps no state of its own: to carry on, or to grade again, it reads those sessions.

mod case;
mod checks;
mod definition;
mod file;
mod judge;
mod junit;
mod report;
mod runner;
pub mod stats;
mod table;
mod trial;

pub use case::Case;
pub use definition::Eval;
pub use file::{CaseFileError, read_cases};
pub use report::{CaseResult, Comparison, EvalReport, Score, Trial, TrialStatus};
pub use trial::{TrialCall, TrialRun};
