//! Pure projections of a journal.
