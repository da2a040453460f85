//! `io.jwt.*`: decodes and verifies JSON Web Tokens.

mod keys;

use keys::{Key, Salt};

use super::{
    Answer, Builtin, Host, Operand, Operands, builtin,
    encoding::{from_base64url, from_json},
    ok,
};
use crate::{Number, Value, bytes};

pub const BUILTINS: &[Builtin] = &[
    builtin("io.jwt.decode", 1, |args, _| decode(args.at(0).string()?)),
    builtin("io.jwt.decode_verify", 2, decode_verify),
    builtin("io.jwt.verify_hs256", 2, |args, _| verify(args, "HS256")),
    builtin("io.jwt.verify_hs384", 2, |args, _| verify(args, "HS384")),
    builtin("io.jwt.verify_hs512", 2, |args, _| verify(args, "HS512")),
    builtin("io.jwt.verify_rs256", 2, |args, _| verify(args, "RS256")),
    builtin("io.jwt.verify_rs384", 2, |args, _| verify(args, "RS384")),
    builtin("io.jwt.verify_rs512", 2, |args, _| verify(args, "RS512")),
    builtin("io.jwt.verify_ps256", 2, |args, _| verify(args, "PS256")),
    builtin("io.jwt.verify_ps384", 2, |args, _| verify(args, "PS384")),
    builtin("io.jwt.verify_ps512", 2, |args, _| verify(args, "PS512")),
    builtin("io.jwt.verify_es256", 2, |args, _| verify(args, "ES256")),
    builtin("io.jwt.verify_es384", 2, |args, _| verify(args, "ES384")),
    builtin("io.jwt.verify_es512", 2, |args, _| verify(args, "ES512")),
    builtin("io.jwt.verify_eddsa", 2, |args, _| verify(args, "EdDSA")),
];

struct Token<'a> {
    header: &'a str,
    payload: &'a str,
    /// The header and the payload.
    signed: &'a str,
    signature: Vec<u8>,
}

impl<'a> Token<'a> {
    fn new(text: &'a str) -> Result<Self, String> {
        let [header, payload, signature] = text.split('.').collect::<Vec<_>>()[..] else {
            return Err("expected a token of three parts, with dots between them".into());
        };
        let signed = &text[..header.len() + 1 + payload.len()];
        Ok(Self { header, payload, signed, signature: from_base64url(signature)? })
    }

    fn header(&self) -> Result<Value, String> {
        let header = object(self.header)?;
        match header.field("enc") {
            Some(_) => Err("the token is encrypted".into()),
            None => Ok(header),
        }
    }

    /// The token that this one wraps, if its header says that it does.
    fn inner(&self, header: &Value) -> Result<Option<String>, String> {
        if !text(header, "cty").is_some_and(|kind| kind.eq_ignore_ascii_case("JWT")) {
            return Ok(None);
        }
        Ok(Some(bytes::to_text(&from_base64url(self.payload)?).trim_matches(['"', '\'']).into()))
    }

    /// The key that the header names decides alone. If it names none of them, any may sign.
    fn is_signed(&self, algorithm: &str, salt: Salt, keys: &[Key]) -> Result<bool, String> {
        let header = self.header()?;
        let signs =
            |key: &Key| key.verifies(algorithm, salt, self.signed.as_bytes(), &self.signature);
        let id = text(&header, "kid").filter(|id| !id.is_empty());
        if let Some(named) = keys.iter().find(|key| id.is_some() && key.id.as_deref() == id) {
            return Ok(signs(named));
        }
        let suits = |key: &&Key| {
            key.algorithm.is_none() || key.algorithm.as_deref() == text(&header, "alg")
        };
        Ok(keys.iter().filter(suits).any(signs))
    }
}

fn text<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object.field(name)?.as_str()
}

fn object(encoded: &str) -> Result<Value, String> {
    let value = from_json(&bytes::to_text(&from_base64url(encoded)?)).ok();
    Ok(value
        .filter(|value| value.as_object().is_some())
        .ok_or("a part of the token is not a JSON object")?)
}

fn decode(text: &str) -> Answer {
    let token = Token::new(text)?;
    let header = token.header()?;
    match token.inner(&header)? {
        Some(inner) => decode(&inner),
        None => ok(vec![header, object(token.payload)?, hex::encode(token.signature).into()]),
    }
}

fn verify(args: &[Value], algorithm: &str) -> Answer {
    let token = Token::new(args.at(0).string()?)?;
    if algorithm.starts_with("HS") {
        let key = Key::secret(&args.at(1).bytes()?);
        return ok(key.verifies(
            algorithm,
            Salt::Standard,
            token.signed.as_bytes(),
            &token.signature,
        ));
    }
    ok(token.is_signed(algorithm, Salt::StandardOrLongest, &keys::parse(args.at(1).string()?)?)?)
}

#[derive(Default)]
struct Constraints<'a> {
    keys: Vec<Key>,
    algorithm: &'a str,
    issuer: &'a str,
    audience: &'a str,
    time: Option<&'a Number>,
}

impl<'a> Constraints<'a> {
    fn new(operand: Operand<'a>) -> Result<Self, String> {
        let (mut constraints, mut sources) = (Self::default(), Vec::new());
        for (name, value) in operand.object()? {
            let value = operand.member(value);
            match name.as_str().unwrap_or_default() {
                "cert" => sources.push(keys::parse(value.string()?)?),
                "secret" if value.string()?.is_empty() => {}
                "secret" => sources.push(vec![Key::secret(&value.bytes()?)]),
                "alg" => constraints.algorithm = value.string()?,
                "iss" => constraints.issuer = value.string()?,
                "aud" => constraints.audience = value.string()?,
                "time" if value.number()?.is_negative() => {
                    return Err("`time` must not be negative".into());
                }
                "time" => constraints.time = Some(value.number()?),
                _ => return Err("the constraints are cert, secret, alg, iss, aud and time".into()),
            }
        }
        let [keys] = sources.try_into().map_err(|_| "expected either `cert` or `secret`")?;
        Ok(Self { keys, ..constraints })
    }

    fn admit_claims(&self, claims: &Value, host: &mut dyn Host) -> Result<bool, String> {
        let audience = Value::from(self.audience);
        let is_addressed = match claims.field("aud") {
            Some(Value::Array(audiences)) => {
                !self.audience.is_empty() && audiences.contains(&audience)
            }
            Some(only) => !self.audience.is_empty() && *only == audience,
            None => self.audience.is_empty(),
        };
        if !is_addressed || (!self.issuer.is_empty() && text(claims, "iss") != Some(self.issuer)) {
            return Ok(false);
        }
        for (claim, must_have_passed) in [("exp", false), ("nbf", true)] {
            let Some(seconds) = claims.field(claim) else { continue };
            let seconds = seconds
                .as_number()
                .ok_or_else(|| format!("the token's `{claim}` is not a number"))?;
            let now = match self.time {
                Some(time) => time.clone(),
                None => host.now_ns()?.into(),
            };
            if (now >= seconds.times(&1_000_000_000.into())?) != must_have_passed {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn decode_verify(args: &[Value], host: &mut dyn Host) -> Answer {
    let (mut encoded, constraints) =
        (args.at(0).string()?.to_owned(), Constraints::new(args.at(1))?);
    loop {
        let token = Token::new(&encoded)?;
        let header = token.header()?;
        let algorithm = text(&header, "alg").unwrap_or_default();
        let is_expected = constraints.algorithm.is_empty() || constraints.algorithm == algorithm;

        if !is_expected || !token.is_signed(algorithm, Salt::Standard, &constraints.keys)? {
            break;
        }
        if let Some(inner) = token.inner(&header)? {
            encoded = inner;
            continue;
        }
        let claims = object(token.payload)?;
        if constraints.admit_claims(&claims, host)? {
            return ok(vec![true.into(), header, claims]);
        }
        break;
    }
    let nothing = Value::Object(Default::default());
    ok(vec![false.into(), nothing.clone(), nothing])
}
