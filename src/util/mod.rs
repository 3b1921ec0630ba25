//! Small helpers that know nothing of agents.

pub(crate) mod digest;
pub(crate) mod fs;
#[cfg(any(feature = "knowledge", feature = "toolbox"))]
pub(crate) mod html;
pub(crate) mod http;
pub(crate) mod json_depth;
pub(crate) mod json_in_text;
pub(crate) mod json_text;
pub(crate) mod pace;
pub(crate) mod panic;
pub(crate) mod random;
#[cfg(any(feature = "knowledge", feature = "toolbox"))]
pub(crate) mod table;
pub mod text;
pub(crate) mod time_limit;
pub(crate) mod type_map;
