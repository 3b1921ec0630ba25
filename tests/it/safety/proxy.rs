use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

use super::{results, together};
use crate::project::{Done, Project, call, say};

/// `ann:w1nter@Gate`, as a URL and as the Basic scheme write it.
const LOGIN: &str = "ann:w1nter%40Gate";
const BASIC: &str = "YW5uOncxbnRlckBHYXRl";
const PAGE: &str = "HTTP/1.1 200 OK\r\ncontent-length: 11\r\nconnection: close\r\n\r\nOffice page";

fn head(stream: impl Read) -> String {
    BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect()
}

/// A proxy that wants a password, and itself plays `pages.test` under a private authority. Gives its address and the
/// authority's certificate.
fn proxy() -> (String, String) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "Office");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["pages.test".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    #[allow(deprecated)]
    let tls = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = Arc::new(tls.with_single_cert(vec![certificate.into()], key.into()).unwrap());

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let request = head(&stream);
            let _ = if !request.contains(BASIC) {
                stream.write_all(b"HTTP/1.1 407 Who\r\ncontent-length: 0\r\n\r\n")
            } else if request.starts_with("CONNECT pages.test:443") {
                let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
                let mut tunnel = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream);
                head(&mut tunnel);
                tunnel.write_all(PAGE.as_bytes())
            } else {
                stream.write_all(PAGE.as_bytes())
            };
        }
    });
    (address, authority.pem())
}

fn run_behind_proxy(project: &Project, knows_authority: bool) -> Vec<String> {
    let (address, authority) = proxy();
    project.write("../office/ca.pem", &authority);
    let mut run = project.command(&["run", "Go.", "--yes", "--session", "s"]);
    run.envs(["HTTPS_PROXY", "http_proxy"].map(|name| (name, format!("http://{LOGIN}@{address}"))));
    run.envs(knows_authority.then(|| ("SSL_CERT_FILE", project.path("../office/ca.pem").canonicalize().unwrap())));
    let done = Done::of(run.spawn().unwrap());
    assert_eq!(done.code, 0, "{done:?}");
    let journal = project.run(&["export", "s"]).out;
    assert!(!journal.contains("w1nter") && !journal.contains(&BASIC[8..]), "{journal}");
    results(project)
}

#[test]
fn web_fetch_goes_through_the_proxy_but_not_to_a_private_host() {
    let config = "agents.a = { model = 'mock:m', tools = ['web_fetch'] }\nweb.allow = ['pages.test']";
    let urls = ["https://pages.test/", "http://pages.test/", "http://wiki.corp/"];
    let replies = [together(urls.map(|url| call("web_fetch", json!({ "url": url })))), say("Done.")];
    let results = run_behind_proxy(&Project::new(config, replies.clone()), true);
    assert!(results[..2].iter().all(|it| it.contains("Office page")) && results[2].contains("private"), "{results:?}");
    assert!(run_behind_proxy(&Project::new(config, replies), false)[0].contains("certificate"));
}

#[test]
fn programs_that_may_use_the_network_get_the_proxy_and_the_model_never_its_password() {
    let script = "env | grep -i _proxy; curl -sv https://pages.test/ 2>&1";
    let config = format!(
        "agents.a = {{ model = 'mock:m', tools = ['get', 'bash'] }}\ntools.get.command = ['sh', '-c', '{script}']"
    );
    let calls =
        |command| [together([call("get", json!({})), call("bash", json!({ "command": command }))]), say("Done.")];
    for result in run_behind_proxy(&Project::new(&format!("{config}\nsandbox.network = true"), calls(script)), true) {
        assert!(result.contains("Office page") && result.contains("ann:[secret]@"), "{result}");
    }
    assert_eq!(run_behind_proxy(&Project::new(&config, calls("echo ${HTTPS_PROXY-none}")), true)[1], "none");
}
