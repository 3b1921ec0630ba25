//! Instructions that an agent loads when it needs them.
//!
//! The model always sees each skill's description. It sees the instructions once it calls `load_skill`, or while the
//! host keeps the skill active.

mod definition;
mod file;
mod set;
#[cfg(test)]
mod tests;

pub use definition::{Skill, SkillError};
pub use set::Skills;
