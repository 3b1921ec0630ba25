#!/usr/bin/env bash
# Makes the certificates of the tests. Every server has the one key, which guards nothing.
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

key() { openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$1"; }
own_authority() { openssl req -x509 -new -days 36500 -key "$2" -subj "/CN=$3" -out "$1"; } # FILE KEY NAME
issue() { # FILE KEY NAME ISSUER ISSUER_KEY DAYS [EXTENSION]. Without an extension, OpenSSL 3.0 writes version 1.
    openssl req -new -key "$2" -subj "/CN=$3" |
        openssl x509 -req -CA "$4" -CAkey "$5" -days "$6" -out "$1" ${7:+-extfile <(echo "$7")}
}

key key.pem
for name in root other middle; do key "$work/$name"; done
own_authority root.pem "$work/root" root
own_authority impostor.pem "$work/other" root
own_authority self-signed.pem key.pem localhost
issue modern.pem key.pem ignored root.pem "$work/root" 36500 "subjectAltName=DNS:*.example.test,IP:127.0.0.1"
issue version-1.pem key.pem localhost root.pem "$work/root" 36500
issue expired.pem key.pem localhost root.pem "$work/root" -1
for kind in chain:TRUE false-chain:FALSE; do
    issue "$work/middle.pem" "$work/middle" middle root.pem "$work/root" 36500 "basicConstraints=CA:${kind#*:}"
    issue "$work/leaf.pem" key.pem localhost "$work/middle.pem" "$work/middle" 36500
    cat "$work/leaf.pem" "$work/middle.pem" >"${kind%:*}.pem"
done

touch "$work/index"
echo 01 >"$work/number"
printf '[ca]\ndefault_ca=own\n[own]\ndatabase=%s\ncrlnumber=%s\ndefault_md=sha256\n' "$work/index" "$work/number" >"$work/ca"
as_root=(openssl ca -config "$work/ca" -cert root.pem -keyfile "$work/root")
"${as_root[@]}" -revoke modern.pem
"${as_root[@]}" -gencrl -crldays 36500 -out revoked.pem
