use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const TOKEN: &str = "gx_Qm7TzK2vLp9XcR4bWn8YdH3sJf6A";

/// `text` as that setting alone would mask it, whatever secrets other tests hold.
fn masked(name: &str, value: &str, text: &str) -> String {
    let mut spans = Vec::new();
    Masker::of_settings([(name, value)]).find(text, Writer::Anyone, &mut spans);
    replace(text, spans, MASK).into_owned()
}

#[test]
fn a_secret_is_masked_inside_json_too() {
    let secret = Secret::new("line \"one\"\nline two");
    assert_eq!(Secret::mask(&serde_json::json!([secret.expose()]).to_string()), r#"["[secret]"]"#);
}

#[test]
fn a_secret_is_masked_while_it_lives() {
    let secrets = [Secret::new("tulip-4711"), Secret::new("tulip-4711-extended")];
    assert_eq!(Secret::mask("a tulip-4711-extended b tulip-4711"), "a [secret] b [secret]");
    assert_eq!(format!("{:?}", secrets[0]), "[secret]");
    drop(secrets);
    assert_eq!(Secret::mask("tulip-4711"), "tulip-4711");
}

#[test]
fn a_secret_is_masked_in_a_url_in_base64_and_where_it_was_cut() {
    assert_eq!(masked("PASSWORD", "p@ss/w 9!", "?p=p%40ss%2Fw%209%21&"), "?p=[secret]&");
    for user in ["a:", "ab:", "abc:"] {
        let shown = masked("TOKEN", TOKEN, &STANDARD.encode(format!("{user}{TOKEN}")));
        assert!(shown.contains(MASK) && shown.len() <= MASK.len() + 12, "{shown}");
    }
    assert_eq!(masked("TOKEN", TOKEN, &format!("{}… …{}", &TOKEN[..20], &TOKEN[9..])), "[secret]… …[secret]");
    let key = format!("-----BEGIN KEY-----\n{TOKEN}\n-----END KEY-----");
    assert_eq!(masked("SIGNING_KEY", &key, &format!("1 | -----BEGIN KEY-----\n2 | {TOKEN}")).lines().count(), 2);
    assert!(!masked("SIGNING_KEY", &key, &format!("2 | {TOKEN}")).contains(TOKEN));
}

#[test]
fn an_ordinary_setting_is_no_secret() {
    for (name, value) in [
        ("AWS_REGION", "eu-west-1"),
        ("GITHUB_REPO", "acme/storefront"),
        ("API_BASE", "https://abcd1234efgh5678ijkl.example.com/api/v2"),
        ("TOKEN_URL", "https://login.example.com/oauth2/token"),
        ("AUTH_MODE", "oauth2-proxy"),
        ("AZURE_TENANT_ID", "3f2b8c1e-9a47-4d60-b5e3-7c81d2a9f4e0"),
        ("GIT_COMMIT", "5549ffa3c1d94e7b8a20f6c35d1e9b7a4c8f2d60"),
        ("DEFAULT", "claude-3-5-sonnet-20241022"),
        ("STACK", "MyCompanyProductionStackV2"),
        ("MAX_TOKENS", "10000000"),
        ("JIRA_PROJECT_KEY", "STOREFRONT"),
        ("USE_AUTH", "yes"),
        ("GIT_AUTHOR_NAME", "Somebody Else"),
        ("TOKENIZER", "cl100k_base"),
        ("SSH_KEY", env!("CARGO_MANIFEST_DIR")),
        ("GOOGLE_APPLICATION_CREDENTIALS", "./keys/service-1.json"),
        ("PGPASSWORD", "postgres"),
        ("DB_PASSWORD", "Password123"),
        ("OPENAI_API_KEY", "lm-studio"),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost:5432/shop"),
    ] {
        let text = format!("{name}={value} and {value}");
        assert_eq!(masked(name, value, &text), text);
    }
}

#[test]
fn only_the_credential_in_a_setting_is_masked() {
    for (name, value, shown) in [
        ("DATABASE_URL", "postgres://shop:x7%40q92mZ@db/shop", "postgres://shop:[secret]@db/shop"),
        ("REDIS", "redis://:k9z1@cache:6379", "redis://:[secret]@cache:6379"),
        ("DSN", "host=db password='x7Gq92mZ' dbname=shop", "host=db password='[secret]' dbname=shop"),
        ("CONNECTION", "Server=db;Pwd=x7Gq92mZ;", "Server=db;Pwd=[secret];"),
        (
            "",
            "https://api.example.com/v1?api_key=hazel-7731&page=2",
            "https://api.example.com/v1?api_key=[secret]&page=2",
        ),
        ("WEBHOOK_URL", &format!("https://example.com/hooks/{TOKEN}"), "https://example.com/hooks/[secret]"),
        ("REMOTE", &format!("https://{TOKEN}@example.com/a.git"), "https://[secret]@example.com/a.git"),
        ("Authorization", "Bearer hazel-7731", "Bearer [secret]"),
        ("ORDERS", TOKEN, MASK),
        ("ORDERS", "3f2b8c1e-9a47-4d60-b5e3-7c81d2a9f4e0", MASK),
    ] {
        assert_eq!(masked(name, value, value), shown);
    }
    assert_eq!(masked("URL", "http://ann:x7%40q92mZ@proxy", "It is x7@q92mZ."), "It is [secret].");
    assert!(masked("URL", "http://ann:otter@proxy", &format!("Basic {}", STANDARD.encode("ann:otter"))).contains(MASK));
    let names = "API_KEY apiKey authHeaders X-Authentication DB_PW GITHUB_TOKEN2 PGPASSWORD CLIENT_SECRETS GITHUB_PAT";
    for name in names.split(' ') {
        assert_eq!(masked(name, "hazel-7731", "(hazel-7731)"), "([secret])", "{name}");
    }
}

#[test]
fn a_password_that_is_a_word_is_masked_only_where_it_stands_as_one() {
    for word in ["storefront", "shop_dev", "otter"] {
        for text in ["Welcome to the {}.", "select * from {}_log", "dbname={} user: {}", "password_of_{}", "a/{}/b"] {
            let text = text.replace("{}", word);
            assert_eq!(masked("DB_PASSWORD", word, &text), text);
        }
        for text in ["{}\n", "DB_PASSWORD={}", r#"{"pwd": "{}"}"#, "--password {}", "The password is {}.", "//a:{}@b"] {
            assert_eq!(masked("DB_PASSWORD", word, &text.replace("{}", word)), text.replace("{}", MASK));
        }
    }
    for distinct in ["xkqjzvbn", "top-secret", "correct-horse-battery"] {
        assert_eq!(masked("DB_PASSWORD", distinct, &format!("Use {distinct}.")), "Use [secret].");
    }
}

#[test]
fn a_model_s_own_words_are_left_alone() {
    let _secrets = [Secret::new("marmalade"), Secret::new("quince-9043")];
    let mut reply = "password: marmalade, key: quince-9043".to_owned();
    Secret::mask_reply(&mut reply, MASK);
    assert_eq!(reply, "password: marmalade, key: [secret]");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_password_is_masked_after_its_name(value in "[a-zé東0-9@:/=%\"-]{3,30}[A-Z]!", around in "\\PC{0,80}") {
        let shown = masked("PASSWORD", &format!("x{value}"), &format!("{around} PASSWORD=x{value} {around}"));
        prop_assert!(!shown.contains(&format!("PASSWORD=x{value}")), "{}", shown);
    }
}
