//! Documents, memories and tools, found by keywords and by meaning.
