//! What the SQL stores say alike.

use crate::store::{Query, UsageBy, UsageQuery};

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

/// The ledger's columns, in the order of [`Usage::to_counts`](crate::Usage::to_counts).
pub(crate) const COUNTS: [&str; 8] =
    ["llm_calls", "tool_calls", "input", "cached", "cache_write", "output", "nanodollars", "unpriced"];

/// A value in a statement.
pub(crate) enum Param<'a> {
    Number(i64),
    Name(&'a str),
}

/// A `WHERE` clause, with its values numbered from `$1`.
pub(crate) struct SqlFilter<'a> {
    pub(crate) sql: String,
    pub(crate) params: Vec<Param<'a>>,
}

impl<'a> SqlFilter<'a> {
    pub(crate) fn of_listing(query: &'a Query) -> Self {
        let (created, session) = query.bound();
        let params = vec![Param::Number(clamped(created.0)), Param::Name(session)];
        let mut filter = Self { sql: "(created, session) < ($1, $2)".to_owned(), params };
        // Partial indexes are used only where the statement's own text implies their condition.
        let status = query.status.map(|status| format!("status = '{status}'"));
        let plain = [
            status.as_deref(),
            query.pending.then_some("pending"),
            query.problem.then_some("problem"),
            query.instances.map(|wanted| if wanted { "instance" } else { "NOT instance" }),
            query.tenant.as_deref().map(|name| if name.is_empty() { "tenant IS NULL" } else { "tenant IS NOT NULL" }),
        ];
        plain.into_iter().flatten().for_each(|condition| filter.sql += &format!(" AND {condition}"));
        filter.add("tenant =", query.tenant.as_deref().filter(|name| !name.is_empty()).map(Param::Name));
        filter.add("owner =", query.user.as_deref().map(Param::Name));
        filter.add("agent =", query.agent.as_deref().map(Param::Name));
        filter.add("created >=", query.created_from.map(|time| Param::Number(clamped(time.0))));
        filter.add("updated <", query.updated_before.map(|time| Param::Number(clamped(time.0))));
        filter
    }

    fn of_usage(query: &'a UsageQuery) -> Self {
        let from = Param::Number(clamped(query.from.unwrap_or_default().0));
        let mut filter = Self { sql: "hour >= $1".to_owned(), params: vec![from] };
        filter.add("hour <", query.to.map(|time| Param::Number(clamped(time.0))));
        filter.add("tenant =", query.tenant.as_deref().map(Param::Name));
        filter.add("owner =", query.user.as_deref().map(Param::Name));
        filter.sql.extend(query.user.as_ref().filter(|user| !user.is_empty()).map(|_| " AND owner <> ''"));
        filter
    }

    fn add(&mut self, test: &str, param: Option<Param<'a>>) {
        if let Some(param) = param {
            self.params.push(param);
            self.sql += &format!(" AND {test} ${}", self.params.len());
        }
    }
}

/// The statement that answers `query` from `table`: a key's tenant, time, user, agent and model, then the counts.
/// `blank` is an empty name.
pub(crate) fn usage_statement<'a>(query: &'a UsageQuery, table: &str, blank: &str) -> SqlFilter<'a> {
    let SqlFilter { sql, params } = SqlFilter::of_usage(query);
    let name = |by, column| if query.by.contains(&by) { column } else { blank };
    let (tenant, user) = (name(UsageBy::Tenant, "tenant"), name(UsageBy::User, "owner"));
    let (agent, model) = (name(UsageBy::Agent, "agent"), name(UsageBy::Model, "model"));
    let time = query.period().map_or("hour * 0".to_owned(), |period| format!("hour - hour % {period}"));
    let sums = COUNTS.map(|column| format!("CAST(sum({column}) AS bigint)")).join(", ");
    let sql = format!(
        "SELECT {tenant}, {time}, {user}, {agent}, {model}, {sums} FROM {table} WHERE {sql} GROUP BY 1, 2, 3, 4, 5"
    );
    SqlFilter { sql, params }
}

/// The end of an `INSERT ... ON CONFLICT` that adds to a row of `table`.
pub(crate) fn add_counts(table: &str) -> String {
    format!(
        "DO UPDATE SET {}",
        COUNTS.map(|column| format!("{column} = {table}.{column} + excluded.{column}")).join(", ")
    )
}

/// Counts as columns. A provider's absurd one is cut down, so that sums cannot overflow.
pub(crate) fn counts(usage: crate::Usage) -> [i64; 8] {
    usage.to_counts().map(|count| signed(count.min(1 << 50)))
}
