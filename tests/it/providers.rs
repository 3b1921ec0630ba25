//! Providers under what only a whole process has: a proxy, a private CA and a limit on descriptors. And a real Ollama.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use greenroom::journal::Event;
use greenroom::{Agent, FailureKind};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};

use crate::fixtures::{failure_kind, spawn};
use crate::project::{Done, Project, read_request, response, say};

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// A proxy that plays `models.test` itself at the far end of each tunnel. Gives its address and the requests to it.
fn proxy(authority: &CertifiedIssuer<'_, KeyPair>) -> (String, Receiver<String>) {
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["models.test".into()]).unwrap().signed_by(&key, authority).unwrap();
    #[allow(deprecated, reason = "it is the provider that the crate itself uses")]
    let crypto = rustls::crypto::ring::default_provider();
    let tls = rustls::ServerConfig::builder_with_provider(Arc::new(crypto))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], PrivateKeyDer::Pkcs8(key.serialize_der().into()));
    let (tls, listener) = (Arc::new(tls.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, (sender, requests)) = (listener.local_addr().unwrap().to_string(), channel());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let (mut head, mut byte) = (String::new(), [0]);
            while !head.ends_with("\r\n\r\n") && socket.read_exact(&mut byte).is_ok() {
                head.push(byte[0].into());
            }
            sender.send(head).unwrap();
            socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let mut connection = rustls::ServerConnection::new(tls.clone()).unwrap();
            if connection.complete_io(&mut socket).is_ok() {
                let mut tunnel = rustls::StreamOwned::new(connection, socket);
                read_request(&mut tunnel);
                tunnel.write_all(response(&say("Through.")).as_bytes()).unwrap();
            }
        }
    });
    (address, requests)
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "other systems take a CA only from their own store")]
fn a_provider_is_reached_through_a_proxy_with_a_private_ca() {
    let config =
        "[agents.a]\nmodel = 'office:m'\n[providers.office]\napi = 'openai-chat'\nbase_url = 'https://models.test/v1'";
    let ours = authority();
    let (project, (address, requests)) = (Project::new(config, [say("Direct.")]), proxy(&ours));
    let run = |roots: &str| {
        project.write("roots.pem", roots);
        let mut command = project.command(&["run", "Go."]);
        command
            .env("HTTPS_PROXY", format!("http://ada:open-sesame@{address}"))
            .env("SSL_CERT_FILE", project.path("roots.pem"));
        Done::of(command.spawn().unwrap())
    };
    let trusted = run(&ours.pem());
    assert_eq!(trusted.out.trim(), "Through.", "{trusted:?}");
    let head = requests.try_recv().unwrap();
    assert!(head.starts_with("CONNECT models.test:443") && head.contains("Basic YWRhOm9wZW4tc2VzYW1l"), "{head}");

    let untrusted = run(&authority().pem());
    assert!(untrusted.err.contains("SSL_CERT_FILE") && !untrusted.err.contains("open-sesame"), "{untrusted:?}");
    assert_eq!(requests.try_iter().count(), 1, "no retry would help");
}

#[test]
fn more_requests_than_descriptors_wait_their_turn() {
    let call =
        |n| json!({ "index": n, "id": format!("c{n}"), "function": { "name": "b", "arguments": r#"{"task":"Go."}"# } });
    let config =
        "[agents.a]\nmodel = 'mock:m'\ndelegates = ['b']\n[agents.b]\nmodel = 'other:m'\ndescription = 'Works.'";
    let (project, workers) = (
        Project::bare([json!({ "tool_calls": (0..80).map(call).collect::<Value>() }), say("Done.")]),
        Project::bare([say("Worked.")]),
    );
    project.configure(&format!(
        "{config}\n[providers.other]\napi = 'openai-chat'\nbase_url = '{}'\nmax_retries = 0",
        workers.url
    ));
    assert_eq!(project.run(&["trust"]).code, 0);
    let plain = project.command(&[]);
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 48 && exec "$0" run Go. --agent a"#]).arg(plain.get_program());
    limited
        .current_dir(project.path(""))
        .env_clear()
        .envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output = limited.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(project.requests()[1].to_string().matches("Worked.").count(), 80);
}

fn on_ollama() -> Agent {
    let name = std::env::var("GREENROOM_TEST_OLLAMA").expect("GREENROOM_TEST_OLLAMA names a model");
    Agent::new("a", greenroom::model::from_env(&format!("ollama:{name}")).unwrap())
        .temperature(0.0)
        .max_output_tokens(80)
}

#[tokio::test]
#[ignore = "needs Ollama, with the model that GREENROOM_TEST_OLLAMA names"]
async fn a_real_ollama_calls_a_tool_and_reports_its_result() {
    /// Read a text file
    #[greenroom::tool(read_only)]
    async fn read_file(path: String) -> String {
        format!("{path}: The door code is 4711.")
    }
    let report = on_ollama().tool(read_file).run("Read the file notes.txt and tell me the door code.").await.unwrap();
    assert!(report.usage.tool_calls == 1 && report.output.contains("4711"), "{report:?}");
}

#[tokio::test]
#[ignore = "needs Ollama with a window of 2,048 tokens, and the model that GREENROOM_TEST_OLLAMA names"]
async fn a_real_ollama_that_cuts_a_prompt_is_asked_again_with_a_shorter_one() {
    let session = spawn(on_ollama()).await.session("s");
    let text =
        |sentences| format!("{}Reply with OK.", "The quick brown fox jumps over the lazy dog. ".repeat(sentences));
    for _ in 0..2 {
        session.run(text(110)).await.unwrap();
    }
    let is_summary = |event: &Event| matches!(event, Event::Compacted(compaction) if compaction.summary.is_some());
    assert!(session.entries().await.unwrap().iter().any(|entry| is_summary(&entry.event)));
    assert_eq!(failure_kind(on_ollama().run(text(300)).await), FailureKind::Context);
}
