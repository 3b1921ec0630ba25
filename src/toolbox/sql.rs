//! The `run_sql` tool.

use std::time::{Duration, Instant};

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags, Statement};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{FileError, Workspace, sql_math};
use crate::text::shorten;
use crate::tool::{Context, ToolError};

const QUERY_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_ROWS: usize = 1000;
const MOST_BYTES: usize = 1 << 20;
const SHOWN_OF_A_VALUE: usize = 4000;
const LARGEST_VALUE: i32 = 32 << 20;
const SCHEMA_PRAGMAS: &str =
    "table_info table_xinfo table_list index_list index_info index_xinfo foreign_key_list data_version";
const ONLY_READS: &str = "run_sql only reads. Send one SELECT statement.";

#[derive(Deserialize, JsonSchema)]
pub(super) struct SqlArguments {
    database: String,
    query: String,
}

pub(super) fn run(workspace: &Workspace, arguments: SqlArguments, context: Context) -> Result<String, ToolError> {
    let place = workspace.rule().readable(&arguments.database)?;
    // The file is not opened here: closing it would release the locks of any connection that the host has to it.
    if !workspace.metadata(&place)?.is_file() {
        return Err(FileError::NotAFile { path: place.name }.into());
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NOFOLLOW | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut database = Connection::open_with_flags(workspace.root().join(&place.relative), flags)?;
    database.set_limit(Limit::SQLITE_LIMIT_LENGTH, LARGEST_VALUE)?;
    sql_math::add_to(&database)?;
    database.authorizer(Some(authorize))?;
    let deadline = Instant::now() + QUERY_TIMEOUT;
    database.progress_handler(10_000, Some(move || context.is_cancelled() || Instant::now() > deadline))?;

    let explain = |error| explain(&place.name, &error);
    let mut statement = database.prepare(&arguments.query).map_err(explain)?;
    if statement.column_count() == 0 || !statement.readonly() {
        return Err(ONLY_READS.into());
    }
    Ok(table(&mut statement).map_err(explain)?)
}

/// A read-only connection still lets `ATTACH` and `VACUUM INTO` reach other files, and some pragmas act when parsed.
fn authorize(request: AuthContext<'_>) -> Authorization {
    let allowed = match request.action {
        AuthAction::Attach { .. } => false,
        AuthAction::Pragma { pragma_name, .. } => {
            SCHEMA_PRAGMAS.split(' ').any(|name| name.eq_ignore_ascii_case(pragma_name))
        }
        _ => true,
    };
    if allowed { Authorization::Allow } else { Authorization::Deny }
}

fn explain(name: &str, error: &rusqlite::Error) -> String {
    match (error, error.sqlite_error_code()) {
        (rusqlite::Error::MultipleStatement, _) | (_, Some(ErrorCode::AuthorizationForStatementDenied)) => {
            ONLY_READS.to_owned()
        }
        (_, Some(ErrorCode::OperationInterrupted)) => "The query was stopped after 30 s. Ask for less.".to_owned(),
        (_, Some(ErrorCode::NotADatabase)) => format!("{name} is not a SQLite database."),
        _ => format!("{error}\nTo see the tables: SELECT sql FROM sqlite_schema"),
    }
}

/// A header and one line for each row, with tabs between the values.
fn table(statement: &mut Statement<'_>) -> rusqlite::Result<String> {
    let (mut text, columns) = (statement.column_names().collect::<Vec<_>>().join("\t"), statement.column_count());
    let (mut rows, mut count) = (statement.query([])?, 0);
    while let Some(row) = rows.next()? {
        if count == MOST_ROWS || text.len() > MOST_BYTES {
            return Ok(format!("{text}\n[Stopped after {count} rows. Use LIMIT and OFFSET, or an aggregate.]"));
        }
        for column in 0..columns {
            text.push(if column == 0 { '\n' } else { '\t' });
            text.push_str(&cell(row.get_ref(column)?));
        }
        count += 1;
    }
    Ok(if count == 0 { format!("{text}\n[No rows.]") } else { text })
}

fn cell(value: ValueRef<'_>) -> String {
    match value {
        ValueRef::Null => "NULL".to_owned(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => format!("{number:?}"),
        ValueRef::Text(text) => {
            let text = String::from_utf8_lossy(text);
            shorten(&text, SHOWN_OF_A_VALUE).replace('\t', "\\t").replace('\n', "\\n").replace('\r', "\\r")
        }
        ValueRef::Blob(bytes) => format!("[{} bytes]", bytes.len()),
    }
}
