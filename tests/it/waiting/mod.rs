//! Runs that wait: for time, signals, people, providers and other code.

mod ageing;
mod crashes;
mod deploys;
mod outages;
mod people;
mod steps;
mod timers;
