//! Tokens and requests to sign. The private keys behind `signers.json` were thrown away, and
//! its PS384 token has the longest salt that fits.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use rego_engine::{Value, json};
use sha2::{Sha256, Sha384, Sha512};

use crate::random::Random;

/// An object from JSON members, of which some are empty.
fn object(random: &mut Random, members: &[&str]) -> String {
    let members: Vec<_> = members
        .iter()
        .map(|choices| random.word(choices))
        .filter(|member| !member.is_empty())
        .collect();
    format!("{{{}}}", members.join(","))
}

fn mac<D: EagerHash>(message: &str) -> String {
    BASE64.encode(
        Hmac::<D>::new_from_slice(b"secret").unwrap().chain_update(message).finalize().into_bytes(),
    )
}

fn sign(algorithm: &str, header: &str, payload: &str) -> String {
    let message = format!("{}.{}", BASE64.encode(header), BASE64.encode(payload));
    let signature = match algorithm {
        "HS256" => mac::<Sha256>(&message),
        "HS384" => mac::<Sha384>(&message),
        _ => mac::<Sha512>(&message),
    };
    format!("{message}.{signature}")
}

pub fn with_secret(random: &mut Random) -> Value {
    let algorithm = random.word("HS256¦HS384¦HS512");
    let named = format!(r#""alg":"{algorithm}""#);
    let named = if random.one_in(12) { r#"¦"alg":"none"¦"alg":"RS256""# } else { &named };
    let header = object(
        random,
        &[named, r#"¦"typ":"JWT""#, r#"¦¦¦¦¦¦"crit":["x"]¦"crit":["typ"]¦"enc":"A128GCM""#],
    );
    let claims = [
        r#"¦"iss":"us"¦"iss":"them""#,
        r#"¦¦¦"aud":"me"¦"aud":["me","you"]"#,
        r#"¦¦"exp":100¦"exp":101¦"exp":200.5¦"exp":"x""#,
        r#"¦¦¦"nbf":100¦"nbf":101"#,
    ];
    let token = sign(algorithm, &header, &object(random, &claims));
    match random.between(0, 15) {
        0 => sign("HS256", r#"{"alg":"HS256","cty":"JWT"}"#, &token).into(),
        1 => token.replacen('.', random.word("¦..¦.!"), 1).into(),
        _ => token.into(),
    }
}

pub fn secret(random: &mut Random) -> Value {
    random.word("secret¦secret¦secret¦other").into()
}

/// A token of this algorithm, which may have been tampered with, and a key that is mostly its own.
pub fn with_public_key(random: &mut Random, algorithm: &str) -> Vec<Value> {
    let signers = json::parse(include_str!("signers.json")).unwrap();
    let signers = signers.as_array().unwrap();
    let token_of = |signer: &Value| {
        let mut tokens = signer.field("tokens").unwrap().as_object().unwrap().iter();
        tokens
            .find(|(name, _)| name.as_str().unwrap().eq_ignore_ascii_case(algorithm))
            .map(|(_, token)| token.clone())
    };
    let (own, token) = signers.iter().find_map(|signer| Some((signer, token_of(signer)?))).unwrap();
    let signer = if random.one_in(6) { random.pick(signers) } else { own.clone() };
    let key = match random.word("public¦certificate¦jwk¦set¦junk") {
        "jwk" => json::to_string(signer.field("jwk").unwrap()).into(),
        "set" => json::to_string(&Value::object([(
            "keys",
            Value::array(signers.iter().filter_map(|signer| signer.field("jwk"))),
        )]))
        .into(),
        form => signer.field(form).cloned().unwrap_or_else(|| form.into()),
    };
    let subject = random.word(r#"{"sub":"a"}¦{"sub":"a"}¦{"sub":"b"}"#);
    vec![
        token
            .as_str()
            .unwrap()
            .replace(&BASE64.encode(r#"{"sub":"a"}"#), &BASE64.encode(subject))
            .into(),
        key,
    ]
}

pub fn with_constraints(random: &mut Random) -> Vec<Value> {
    if random.one_in(10) {
        let algorithm = random.word("RS256¦PS384¦ES256¦EdDSA");
        let args = with_public_key(random, algorithm);
        return vec![args[0].clone(), Value::object([("cert", &args[1])])];
    }
    let constraints = [
        r#""time":100000000000"#,
        if random.one_in(8) {
            r#"¦"secret":"other"¦"secret":1¦"key":"secret""#
        } else {
            r#""secret":"secret""#
        },
        r#"¦¦¦"iss":"us""#,
        r#"¦¦"aud":"me""#,
        r#"¦¦¦¦"alg":"HS256""#,
    ];
    vec![with_secret(random), json::parse(&object(random, &constraints)).unwrap()]
}

pub fn aws_request(random: &mut Random) -> Vec<Value> {
    let request = [
        r#""method":"GET"¦"method":"post""#,
        r#""url":"https://example.com"¦"url":"https://example.com:8443/a b/c%2Fd"¦"url":"https://example.com/?b=1&a=x%20y""#,
        r#"¦"headers":{"Accept":"*/*"}¦"headers":{"User-Agent":"x","X-Two":" a  b "}"#,
        r#"¦"body":{"a":[1,"<"]}"#,
        r#"¦¦"raw_body":"é""#,
        r#"¦¦¦¦¦"timeout":"1s"¦"nope":1"#,
    ];
    let config = [
        r#""aws_access_key":"K","aws_secret_access_key":"S""#,
        r#""aws_region":"eu-west-1"¦"aws_region":"us-east-1"¦"aws_region":"r"¦"#,
        r#""aws_service":"s3"¦"aws_service":"sts""#,
        r#"¦"aws_session_token":"T""#,
        r#"¦¦"disable_payload_signing":true"#,
    ];
    let [request, config] =
        [&request[..], &config].map(|members| json::parse(&object(random, members)).unwrap());
    vec![request, config, random.between(0, 2_000_000_000_000_000_000).into()]
}
