//! SQLite's mathematical functions, which models take for granted and the bundled build leaves out.

use rusqlite::Connection;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{Value, ValueRef};

type OfOne = fn(f64) -> f64;
type OfTwo = fn(f64, f64) -> f64;

/// These leave an integer as it is.
const ROUNDINGS: [(&str, OfOne); 4] =
    [("floor", f64::floor), ("ceil", f64::ceil), ("ceiling", f64::ceil), ("trunc", f64::trunc)];
const OF_ONE: [(&str, OfOne); 20] = [
    ("sqrt", f64::sqrt),
    ("exp", f64::exp),
    ("ln", |x| positive(x).ln()),
    ("log", |x| positive(x).log10()),
    ("log10", |x| positive(x).log10()),
    ("log2", |x| positive(x).log2()),
    ("degrees", f64::to_degrees),
    ("radians", f64::to_radians),
    ("sin", f64::sin),
    ("cos", f64::cos),
    ("tan", f64::tan),
    ("asin", f64::asin),
    ("acos", f64::acos),
    ("atan", f64::atan),
    ("sinh", f64::sinh),
    ("cosh", f64::cosh),
    ("tanh", f64::tanh),
    ("asinh", f64::asinh),
    ("acosh", f64::acosh),
    ("atanh", f64::atanh),
];
const OF_TWO: [(&str, OfTwo); 5] = [
    ("pow", f64::powf),
    ("power", f64::powf),
    ("mod", |x, y| x % y),
    ("atan2", f64::atan2),
    ("log", |base, x| positive(x).ln() / positive(base.ln())),
];

/// SQLite turns NaN into NULL, which is its answer to anything that is no number or out of range.
fn positive(x: f64) -> f64 {
    if x > 0.0 { x } else { f64::NAN }
}

fn number(call: &Context<'_>, index: usize) -> f64 {
    match call.get_raw(index) {
        ValueRef::Integer(number) => number as f64,
        ValueRef::Real(number) => number,
        ValueRef::Text(text) => String::from_utf8_lossy(text).trim().parse().unwrap_or(f64::NAN),
        ValueRef::Null | ValueRef::Blob(_) => f64::NAN,
    }
}

pub(super) fn add_to(database: &Connection) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    for (name, round) in ROUNDINGS {
        database.create_scalar_function(name, 1, flags, move |call| match call.get_raw(0) {
            ValueRef::Integer(whole) => Ok(Value::Integer(whole)),
            _ => Ok(Value::Real(round(number(call, 0)))),
        })?;
    }
    for (name, of) in OF_ONE {
        database.create_scalar_function(name, 1, flags, move |call| Ok(of(number(call, 0))))?;
    }
    for (name, of) in OF_TWO {
        database.create_scalar_function(name, 2, flags, move |call| Ok(of(number(call, 0), number(call, 1))))?;
    }
    database.create_scalar_function("pi", 0, flags, |_| Ok(std::f64::consts::PI))
}
