//! Instructions that an agent loads when it needs them.
