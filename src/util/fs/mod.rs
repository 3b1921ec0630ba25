//! Paths and files.

pub(crate) mod bounded;
pub(crate) mod path;
pub(crate) mod private_file;
#[cfg(any(feature = "knowledge", feature = "toolbox"))]
pub(crate) mod project_files;
#[cfg(any(feature = "knowledge", feature = "toolbox"))]
pub(crate) mod secret_file;
#[cfg(any(feature = "knowledge", feature = "sqlite"))]
pub(crate) mod sqlite_file;
