//! Telling credentials from ordinary settings, and values that only a leak explains from those that any text may hold.

use std::path::Path;

use heck::ToSnakeCase;
use percent_encoding::percent_decode_str;

/// Shorter values occur in ordinary text.
pub(super) const SHORTEST_DISTINCT: usize = 8;
const LONGEST_WORD: usize = 12;
const LONGEST_PAIR_OF_WORDS: usize = 16;
const SHORTEST_TOKEN: usize = 20;

/// A word of a name that ends in one of these marks a value that a person may have chosen, however short.
const PASSWORD_WORDS: &str = "pass passphrase passwd password pw pwd secret";
/// These mark a value that a service hands out.
const KEY_WORDS: &str = "auth authentication authorization bearer cookie credential cred jwt key signature token";
/// A name that ends in one of these says something about a thing, as `TOKEN_URL` does, and is not its credential.
const DESCRIBING_WORDS: &str = "account arn branch bucket commit digest dir domain file header host id method mode \
    model name path project provider region repo repository scheme scope scopes sha tag timeout ttl type user \
    username version";
const ADDRESS_WORDS: &str = "endpoint uri url";
/// What comes before `key` or `tokens` where that is no credential.
const OTHER_KINDS: &str =
    "cache foreign input max min object output partition primary project public publishable routing sort space";
/// What products' manuals give as a password or a stand-in key, with or without digits at the end.
const PUBLISHED: &str = "admin administrator changeit changeme cassandra clickhouse couchdb default dummy elastic \
    empty example false grafana guest keycloak llama lm-studio lmstudio local localhost localstack mariadb minio \
    minioadmin mongo mongodb mysql neo4j none not-needed null ollama oracle pass passw0rd password placeholder postgres \
    postgresql rabbitmq redis root secret test testing token true user wordpress";

fn lists(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn ends_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|mark| word.ends_with(mark) || word.strip_suffix('s').is_some_and(|one| one.ends_with(mark)))
}

#[derive(PartialEq)]
enum NameKind {
    Password,
    Key,
    /// Of a setting that is never a credential, however random it looks.
    Description,
    Other,
}

fn kind_of(name: &str) -> NameKind {
    let name = name.to_snake_case();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty()).collect();
    match words[..] {
        // Both open a door by themselves.
        [.., "secret" | "session", "id"] => NameKind::Key,
        [.., last] if lists(DESCRIBING_WORDS, last) => NameKind::Description,
        [.., kind, "key" | "tokens"] if lists(OTHER_KINDS, kind) => NameKind::Description,
        [.., last] if lists(ADDRESS_WORDS, last) => NameKind::Other,
        _ if words.iter().any(|word| ends_in(PASSWORD_WORDS, word)) => NameKind::Password,
        _ if words.iter().any(|word| ends_in(KEY_WORDS, word) || *word == "pat") => NameKind::Key,
        _ => NameKind::Other,
    }
}

pub(super) fn names_credential(name: &str) -> bool {
    matches!(kind_of(name), NameKind::Password | NameKind::Key)
}

/// The credentials in the value of a variable or header.
pub(super) fn credentials(name: &str, value: &str) -> Vec<String> {
    let value = value.trim();
    if (value.starts_with(['/', '.', '~']) || Path::new(value).is_absolute()) && is_path(value) {
        return Vec::new();
    }
    let mut found = Vec::from_iter(named_credential(name, value).map(str::to_owned));
    for word in value.split_whitespace() {
        // What follows the host, or all of a word that is no address.
        let mut rest = word;
        if let Some((_, address)) = word.split_once("://") {
            let authority;
            (authority, rest) = address.split_at(address.find(['/', '?', ';']).unwrap_or(address.len()));
            let login = authority.rsplit_once('@').map_or("", |(login, _)| login);
            found.extend(tokens(login).map(str::to_owned));
            if let Some((_, password)) = login.split_once(':') {
                found.extend([password.to_owned(), percent_decode_str(password).decode_utf8_lossy().into_owned()]);
            }
        }
        let pairs = rest.split([';', '&', '?', ',']).filter_map(|pair| pair.split_once('='));
        found.extend(pairs.filter_map(|(name, value)| named_credential(name, value)).map(str::to_owned));
        if kind_of(name) != NameKind::Description {
            found.extend(tokens(rest).map(str::to_owned));
        }
    }
    found
}

/// The `user:password` of each address in `value`, as HTTP's Basic scheme encodes it.
pub(super) fn logins(value: &str) -> impl Iterator<Item = String> {
    let logins = value.split("://").skip(1).filter_map(|rest| Some(rest.split(['/', ' ']).next()?.rsplit_once('@')?.0));
    let private = logins.filter(|login| login.split_once(':').is_some_and(|(_, password)| !is_published(password)));
    private.map(|login| percent_decode_str(login).decode_utf8_lossy().into_owned())
}

fn is_path(value: &str) -> bool {
    value.starts_with("./") || value.starts_with("../") || value.starts_with("~/") || Path::new(value).exists()
}

/// `value`, if its name makes it a credential, without quotes or a scheme such as `Bearer`.
fn named_credential<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let has_scheme = name.to_ascii_lowercase().ends_with("authorization") || value.starts_with("Bearer ");
    let value = if has_scheme { value.rsplit(' ').next()? } else { value }.trim_matches(['"', '\'']);
    match kind_of(name) {
        NameKind::Password => Some(value),
        NameKind::Key => Some(value).filter(|value| value.len() >= SHORTEST_DISTINCT),
        NameKind::Description | NameKind::Other => None,
    }
}

pub(super) fn is_published(value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    let stem = value.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_counting = |digits: &str| "1234567890".starts_with(digits);
    is_counting(&value) || lists(PUBLISHED, &value) || (lists(PUBLISHED, stem) && is_counting(&value[stem.len()..]))
}

/// Whether text may hold `value` by chance: it is short, or one or two words such as a project is named by.
pub(super) fn is_ordinary(value: &str) -> bool {
    let is_word = |word: &str| {
        let mut letters = word.chars();
        let is_cased = letters.next().is_some_and(char::is_alphabetic) && letters.all(char::is_lowercase);
        let mut consonants = word.split(|c: char| "aeiouyAEIOUY".contains(c) || !c.is_ascii());
        (is_cased || word.chars().all(char::is_uppercase))
            && word.chars().count() <= LONGEST_WORD
            && consonants.all(|run| run.len() < 5)
    };
    value.len() < SHORTEST_DISTINCT
        || match value.split_once(['-', '_', ' ']) {
            None => is_word(value),
            Some((first, second)) => {
                value.len() <= LONGEST_PAIR_OF_WORDS && is_word(first) && is_word(second) && !names_credential(value)
            }
        }
}

/// The long runs of `text` that look as if a machine drew them by lot.
pub(super) fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let runs = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_+".contains(c));
    runs.filter(|run| run.len() >= SHORTEST_TOKEN && is_random(run))
}

fn is_random(run: &str) -> bool {
    // A capital before a small letter is how words begin, so it does not count.
    let changes_class = |pair: &&[u8]| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && (pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()))
    };
    let is_long_and_mixed = |piece: &str| {
        let digits = piece.bytes().filter(u8::is_ascii_digit).count();
        piece.len() >= SHORTEST_TOKEN && (3..piece.len()).contains(&digits)
    };
    run.as_bytes().windows(2).filter(changes_class).count() * 5 >= run.len()
        || run.split(['-', '_']).any(is_long_and_mixed)
}
