//! The environment is made up, and so is the network: nothing here opens a socket.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use reqsign_core::StaticEnv;
use reqwest::header::HeaderMap;
use serde_json::json;

use super::*;

/// Stands in for Google's token service, and keeps the bodies that it is sent.
#[derive(Debug, Clone, Default)]
struct TokenService(Arc<Mutex<Vec<Bytes>>>);

impl HttpSend for TokenService {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, Error> {
        if request.uri() != "https://oauth2.googleapis.com/token" {
            return Err(Error::unexpected("there is no such host"));
        }
        self.0.lock().push(request.into_body());
        let token = json!({ "access_token": "made-up-token", "token_type": "Bearer", "expires_in": 3600 });
        Ok(http::Response::new(token.to_string().into()))
    }
}

/// A context whose only variable names a file with this content.
fn with_file(variable: &str, content: &str) -> (Context, TokenService, tempfile::TempDir) {
    let (home, service) = (tempfile::tempdir().unwrap(), TokenService::default());
    let path = home.path().join("credentials");
    std::fs::write(&path, content).unwrap();
    let envs = HashMap::from([(variable.into(), path.display().to_string())]);
    let context = context()
        .with_env(StaticEnv { home_dir: Some(home.path().into()), envs })
        .with_command_execute(reqsign_core::NoopCommandExecute)
        .with_http_send(service.clone());
    (context, service, home)
}

async fn authorization(credential: &DefaultCredential) -> Result<String, ModelError> {
    let url = "http://127.0.0.1:1/".parse().unwrap();
    let mut request = OutgoingRequest::new(&url, b"{}", HeaderMap::new());
    credential.authorize(&mut request).await?;
    Ok(request.headers["authorization"].to_str().unwrap().into())
}

#[tokio::test]
async fn an_aws_profile_signs() {
    let profile = "[default]\naws_access_key_id = AKIDMADEUP\naws_secret_access_key = made-up\naws_session_token = t\n";
    let (context, _, _home) = with_file("AWS_SHARED_CREDENTIALS_FILE", profile);
    let proof = authorization(&DefaultCredential::aws_in(context, "eu-west-1".into())).await.unwrap();
    assert!(proof.contains("Credential=AKIDMADEUP/") && proof.contains("x-amz-security-token"), "{proof}");
}

#[tokio::test]
async fn a_service_account_is_exchanged_once_for_a_token() {
    let pem = include_str!("made-up-key.pem");
    let account = json!({ "type": "service_account", "client_email": "test@example.com", "private_key": pem });
    let (context, service, _home) = with_file("GOOGLE_APPLICATION_CREDENTIALS", &account.to_string());
    let credential = DefaultCredential::google_in(context);
    for _ in 0..2 {
        assert_eq!(authorization(&credential).await.unwrap(), "Bearer made-up-token");
    }
    let [form] = &service.0.lock().clone()[..] else { panic!("the token was not kept") };
    let form = str::from_utf8(form).unwrap();
    let (claims, signed) =
        form.split('&').find_map(|field| field.strip_prefix("assertion=")?.rsplit_once('.')).unwrap();
    let key = PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes()).unwrap();
    let key = signature::RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).unwrap();
    let public = signature::UnparsedPublicKey::new(&signature::RSA_PKCS1_2048_8192_SHA256, key.public());
    public.verify(claims.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signed).unwrap()).unwrap();
    let claims = BASE64_URL_SAFE_NO_PAD.decode(claims.split_once('.').unwrap().1).unwrap();
    assert!(String::from_utf8(claims).unwrap().contains("auth/cloud-platform"));
}

#[tokio::test]
async fn a_machine_with_no_credential_is_told_what_to_set() {
    let (context, _, _home) = with_file("UNUSED", "");
    let aws = authorization(&DefaultCredential::aws_in(context.clone(), "eu-west-1".into())).await.unwrap_err();
    let google = authorization(&DefaultCredential::google_in(context)).await.unwrap_err();
    assert!(aws.message.contains("AWS_PROFILE") && google.message.contains("gcloud auth"), "{aws} {google}");
    assert_eq!([aws.kind, google.kind], [ModelErrorKind::Permanent; 2]);
}
