//! The `#[tool]` attribute of greenroom.
