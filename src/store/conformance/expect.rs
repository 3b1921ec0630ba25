//! How a check says what it expected.

use std::fmt::Debug;
use std::panic::Location;

pub(super) type Checked<T = ()> = Result<T, Mismatched>;

pub(super) struct Mismatched(pub(super) String);

impl<E: std::error::Error> From<E> for Mismatched {
    #[track_caller]
    fn from(error: E) -> Self {
        Self(format!("{error} (at {})", Location::caller()))
    }
}

#[track_caller]
pub(super) fn same<T: PartialEq + Debug>(found: T, expected: T) -> Checked {
    if found == expected {
        return Ok(());
    }
    let show = |value: T| crate::text::shorten(&format!("{value:?}"), 2000).into_owned();
    Err(Mismatched(format!("expected {}, found {} (at {})", show(expected), show(found), Location::caller())))
}
