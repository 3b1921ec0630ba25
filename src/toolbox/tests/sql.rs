use super::*;

fn shop() -> Project {
    let project = Project::new();
    let rows = "(1200, 'a' || char(9) || '東'), (3.5, null), (1, x'0001')";
    let script = format!("create table orders(total, note); insert into orders values {rows}");
    rusqlite::Connection::open(project.path("shop.db")).unwrap().execute_batch(&script).unwrap();
    project
}

fn query(text: &str) -> Value {
    json!({ "database": "shop.db", "query": text })
}

#[tokio::test]
async fn rows_come_back_as_a_table() {
    let project = shop();
    let all = project.ok("run_sql", query("select * from orders; -- all")).await;
    assert_eq!(all, "total\tnote\n1200\ta\\t東\n3.5\tNULL\n1\t[2 bytes]");
    has(&project.ok("run_sql", query("PRAGMA table_info(orders)")).await, "1\tnote");
    has(&project.ok("run_sql", query("select 1 where 0")).await, "[No rows.]");
    let endless = "with recursive n(i) as (select 1 union all select i + 1 from n) select i from n";
    has(&project.ok("run_sql", query(endless)).await, "\n1000\n[Stopped after 1000 rows");
    has(&project.err("run_sql", query("select * from order_")).await, "no such table");
    project.write("shop.db", "total,note\n".repeat(100));
    has(&project.err("run_sql", query("select * from orders")).await, "not a SQLite database");
}

#[tokio::test]
async fn no_statement_writes_or_reaches_another_file() {
    let project = shop();
    let (before, copy) = (project.bytes("shop.db"), project.path("copy.db"));
    for text in [
        "with t as (select 1) delete from orders",
        "delete from orders returning total",
        "select 1; drop table orders",
        "create temp table t(a)",
        "pragma journal_mode = wal",
        &format!("vacuum into '{}'", copy.display()),
        &format!("attach '{}' as other", copy.display()),
    ] {
        has(&project.err("run_sql", query(text)).await, "only reads");
    }
    assert!(project.bytes("shop.db") == before && !copy.exists());
}

#[tokio::test]
async fn a_cancelled_query_stops() {
    let (project, context) = (shop(), Context::default());
    context.cancel.cancel();
    let endless = query("with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) from n");
    let tool = project.workspace.tool("run_sql").unwrap();
    let stopped = tokio::time::timeout(std::time::Duration::from_secs(20), tool.call(endless, context)).await;
    has(stopped.unwrap().unwrap_err().message(), "stopped");
}

#[tokio::test]
async fn the_mathematical_functions_answer_as_sqlite_s_own() {
    let functions = "floor(-1.5), ceil(7), sqrt('16'), power(2, 3), log(100), log(2, 8), mod(7, 4), ln(0), exp(null)";
    let answer = shop().ok("run_sql", query(&format!("select {functions}"))).await;
    assert_eq!(answer.lines().last(), Some("-2.0\t7\t4.0\t8.0\t2.0\t3.0\t3.0\tNULL\tNULL"));
}
