//! Built-in tools for working in a folder.
