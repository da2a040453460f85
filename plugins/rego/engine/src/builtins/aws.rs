//! `providers.aws.sign_req`, which adds the headers of AWS's Signature Version 4 to a request.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::{
    Answer, Builtin, Operand, Operands, builtin, crypto::hmac, ok, time::format_utc, url::Url,
};
use crate::{Value, bytes, json};

pub const BUILTINS: &[Builtin] = &[builtin("providers.aws.sign_req", 3, |args, _| sign(args))];

/// Those of `http.send`.
const REQUEST_FIELDS: &str = "method url body raw_body headers enable_redirect force_json_decode \
    force_yaml_decode tls_use_system_certs tls_ca_cert tls_ca_cert_file tls_ca_cert_env_variable \
    tls_client_cert tls_client_cert_file tls_client_cert_env_variable tls_client_key \
    tls_client_key_file tls_client_key_env_variable tls_insecure_skip_verify tls_server_name \
    timeout cache force_cache force_cache_duration_seconds raise_error caching_mode \
    max_retry_attempts cache_ignored_headers";
/// A proxy may change these.
const UNSIGNED_HEADERS: [&str; 3] = ["authorization", "user-agent", "x-amzn-trace-id"];

fn required<'a>(object: Operand<'a>, name: &str) -> Result<&'a str, String> {
    object.field(name).ok_or_else(|| format!("`{name}` is missing"))?.string()
}

fn sign(args: &[Value]) -> Answer {
    let (request, config) = (args.at(0), args.at(1));
    let is_known = |key: &Value| REQUEST_FIELDS.split(' ').any(|name| key.as_str() == Some(name));
    if !request.object()?.keys().all(is_known) {
        return Err("the request has a field that http.send does not take".into());
    }
    let url = Url::parse(required(request, "url")?)?;
    let (region, service) = (required(config, "aws_region")?, required(config, "aws_service")?);
    let time = format_utc(args.at(2).index()?, "20060102T150405Z");
    let body_hash = body_hash(request, config)?;

    let mut headers = match request.field("headers") {
        Some(given) => given.object()?.clone(),
        None => BTreeMap::new(),
    };
    let mut signed = BTreeMap::new();
    for (name, value) in &headers {
        let name = request.member(name).string()?.to_lowercase();
        if !UNSIGNED_HEADERS.contains(&name.as_str()) {
            signed.insert(name, request.member(value).string()?.to_owned());
        }
    }
    let token = config.field("aws_session_token").map_or(Ok(""), Operand::string)?;
    let added = [
        Some(("host", url.host.as_str())),
        Some(("x-amz-date", &time)),
        matches!(service, "s3" | "glacier").then_some(("x-amz-content-sha256", &body_hash)),
        (!token.is_empty()).then_some(("x-amz-security-token", token)),
    ];
    for (name, value) in added.into_iter().flatten() {
        signed.insert(name.into(), value.into());
        headers.insert(name.into(), value.into());
    }

    let names = signed.keys().cloned().collect::<Vec<_>>().join(";");
    let lines: String = signed.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let canonical =
        [required(request, "method")?, &url.escaped_path(), url.query, &lines, &names, &body_hash];
    let scope = [&time[..8], region, service, "aws4_request"];
    let message =
        ["AWS4-HMAC-SHA256", &time, &scope.join("/"), &sha256(&canonical.join("\n"))].join("\n");
    let secret = format!("AWS4{}", required(config, "aws_secret_access_key")?).into_bytes();
    let mut steps = scope.into_iter().chain([message.as_str()]);
    let signature =
        hex::encode(steps.try_fold(secret, |key, step| hmac::<Sha256>(&key, step.as_bytes()))?);
    let credential = [required(config, "aws_access_key")?, &scope.join("/")].join("/");
    let authorization = format!(
        "AWS4-HMAC-SHA256 Credential={credential},SignedHeaders={names},Signature={signature}"
    );
    headers.insert("Authorization".into(), authorization.into());

    let mut request = request.object()?.clone();
    request.insert("headers".into(), headers.into());
    ok(request)
}

fn body_hash(request: Operand, config: Operand) -> Result<String, String> {
    if config.field("disable_payload_signing").map_or(Ok(false), Operand::boolean)? {
        return Ok("UNSIGNED-PAYLOAD".into());
    }
    Ok(match (request.field("raw_body"), request.field("body")) {
        (Some(raw), _) => sha256(raw.string()?),
        (None, Some(body)) => sha256(&json::to_string(body.value)),
        (None, None) => sha256(""),
    })
}

fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(bytes::from_text(text)))
}
