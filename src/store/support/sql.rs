//! Our unsigned numbers in SQL's signed columns.

/// An id or a count, bit for bit.
pub(crate) fn signed(number: u64) -> i64 {
    number.cast_signed()
}

/// The reverse of [`signed`].
pub(crate) fn unsigned(column: i64) -> u64 {
    column.cast_unsigned()
}

/// A bound to compare with, where a huge one means none.
pub(crate) fn clamped(bound: impl TryInto<i64>) -> i64 {
    bound.try_into().unwrap_or(i64::MAX)
}
