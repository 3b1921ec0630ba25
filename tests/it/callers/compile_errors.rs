//! What the compiler says about a tool's parameters.

use std::path::Path;
use std::process::Command;

/// What rustc says of `code`, against the newest build of the library.
fn complaints(code: &str) -> String {
    let (folder, test) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
    let built = test.parent().unwrap();
    let is_library = |path: &Path| {
        path.file_name().unwrap().to_string_lossy().starts_with("libgreenroom-")
            && path.extension().is_some_and(|extension| extension == "rlib")
    };
    let libraries = std::fs::read_dir(built).unwrap().map(|file| file.unwrap().path()).filter(|path| is_library(path));
    let library = libraries.max_by_key(|path| path.metadata().unwrap().modified().unwrap()).unwrap();
    std::fs::write(folder.path().join("tool.rs"), code).unwrap();
    let output = Command::new(Path::new(env!("CARGO")).with_file_name("rustc"))
        .args(["--edition=2024", "--crate-type=lib", "--emit=metadata", "-Awarnings", "tool.rs"])
        .arg(format!("--extern=greenroom={}", library.display()))
        .arg(format!("-Ldependency={}", built.display()))
        .current_dir(&folder)
        .output();
    String::from_utf8(output.unwrap().stderr).unwrap()
}

#[test]
fn a_forgotten_wrapper_is_told_first_and_with_its_cure() {
    let tool = |kind| {
        complaints(&format!(
            "#[derive(Clone)] struct Pool;\n/// Looks.\n#[greenroom::tool] async fn look(db: {kind}) {{}}"
        ))
    };
    assert_eq!(tool("greenroom::tool::State<Pool>"), "");
    let said = tool("Pool");
    assert!(said.lines().next().unwrap().ends_with("a model cannot fill in a `Pool`"), "{said}");
    assert!(
        said.contains("`greenroom::tool::State<Pool>`") && said.contains("`greenroom::tool::Data<Pool>`"),
        "{said}"
    );
    assert!(tool("&Pool").contains("`State<T>` for a `&T` of the host's"));
}
