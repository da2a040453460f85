//! The most that a request to a model could use. No token is shorter than a byte, so the length of
//! a request that is all text bounds its input.

use std::time::Duration;

use lockgate_api::{Error, ModelPrices, Result};
use lockgate_gate::{
    Budget, Reason, Usage,
    json::{self, UniqueMap},
};
use lockgate_judge::{ModelApi, most_charge};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

/// Set on a request that declares no maximum.
const OUTPUT_TOKENS_DEFAULT: u64 = 4096;
/// For the provider's own preamble, its instructions on using tools, and each tool that it defines.
const PREAMBLE_TOKENS: u64 = 256;
const TOOL_USE_TOKENS: u64 = 1024;
const DEFINED_TOOL_TOKENS: u64 = 8192;
const DEPTH_MAX: usize = 128;
/// Above what the fastest hosted models write. It bounds output that a stream does not show.
const TOKENS_PER_SECOND_MAX: u64 = 4_000;
/// The fields whose effect on usage is known. Any other could raise it.
const ANTHROPIC_FIELDS: &str = "model messages max_tokens system metadata stop_sequences stream \
    temperature top_k top_p tools tool_choice thinking output_config output_format cache_control \
    context_management service_tier";
const OPENAI_FIELDS: &str = "model messages max_tokens max_completion_tokens n stream stream_options \
    temperature top_p stop seed user metadata store frequency_penalty presence_penalty logit_bias \
    logprobs top_logprobs response_format reasoning_effort verbosity tools tool_choice \
    parallel_tool_calls functions function_call prediction prompt_cache_key prompt_cache_retention \
    safety_identifier service_tier";
const PROVIDER_TOOL_FIELDS: [&str; 3] = ["mcp_servers", "container", "web_search_options"];
/// Anthropic defines these tools, and the agent executes them.
const DEFINED_TOOLS: [&str; 4] = ["bash_", "text_editor_", "computer_", "memory_"];
const TEXT_BLOCKS: [&str; 6] =
    ["text", "tool_use", "tool_result", "thinking", "redacted_thinking", "refusal"];

pub struct ModelRequest {
    pub api: ModelApi,
    pub model: String,
    /// What is sent on.
    pub body: String,
    /// The stream's usage was asked for here, and the client does not expect it.
    pub hides_usage: bool,
    output_tokens: u64,
    /// `None` if it holds more than text.
    input_tokens: Option<u64>,
    provider_tool: Option<String>,
    unknown_field: Option<String>,
    /// Its headers ask for a larger context than the model's usual one.
    widens_context: bool,
    declared_output: u64,
    answers: u64,
    predicted_tokens: u64,
}

/// The most tokens that one request could use.
#[derive(Clone, Copy)]
pub struct Bound {
    pub input: u64,
    pub output: u64,
    answers: u64,
    predicted_tokens: u64,
}

impl Bound {
    pub fn usage(&self, prices: Option<&ModelPrices>) -> Usage {
        most_charge(self.input, self.output, prices)
    }

    pub fn is_for_one_answer(&self) -> bool {
        self.answers == 1
    }

    /// The most output that the model could have been charged for after `time`.
    pub fn output_within(&self, time: Duration) -> u64 {
        let written = (time.as_secs_f64() * TOKENS_PER_SECOND_MAX as f64).ceil() as u64;
        written.saturating_add(self.predicted_tokens).saturating_mul(self.answers)
    }
}

impl ModelRequest {
    pub fn read(api: ModelApi, betas: &str, body: &[u8]) -> Result<Self> {
        let text = str::from_utf8(body).map_err(|error| Error::invalid("the body", error))?;
        let request =
            json::parse(text, DEPTH_MAX).map_err(|error| Error::invalid("the body", error))?;
        let model =
            request["model"].as_str().ok_or_else(|| Error::invalid("model", "expected text"))?;
        let count = |field: &str| match &request[field] {
            Value::Null => Ok(None),
            given => given
                .as_u64()
                .filter(|count| *count > 0)
                .map(Some)
                .ok_or_else(|| Error::invalid(field, "expected a whole number above zero")),
        };
        let is_openai = api == ModelApi::OpenaiChatCompletions;
        let mut edits = Vec::new();
        let declared = count("max_tokens")?.max(if is_openai {
            count("max_completion_tokens")?
        } else {
            None
        });
        if declared.is_none() {
            edits.push((
                if is_openai { "max_completion_tokens" } else { "max_tokens" },
                json!(OUTPUT_TOKENS_DEFAULT),
            ));
        }
        let hides_usage = is_openai
            && request["stream"] == true
            && request["stream_options"]["include_usage"] != true;
        if hides_usage {
            let mut options = request["stream_options"].as_object().cloned().unwrap_or_default();
            options.insert("include_usage".into(), true.into());
            edits.push(("stream_options", options.into()));
        }
        // A prediction that turns out wrong is charged as output.
        let predicted =
            request.get("prediction").map_or(0, |prediction| prediction.to_string().len() as u64);
        let each_answer = declared.unwrap_or(OUTPUT_TOKENS_DEFAULT).saturating_add(predicted);
        let answers = count("n")?.unwrap_or(1);
        Ok(Self {
            api,
            answers,
            predicted_tokens: predicted,
            model: model.into(),
            body: edited(text, &edits).map_err(|error| Error::invalid("the body", error))?,
            hides_usage,
            widens_context: betas
                .split(',')
                .any(|beta| beta.trim().starts_with("context-") && !beta.contains("management")),
            declared_output: declared.unwrap_or(OUTPUT_TOKENS_DEFAULT),
            output_tokens: each_answer.saturating_mul(answers),
            input_tokens: input_tokens(&request, text),
            provider_tool: provider_tool(&request),
            unknown_field: unknown_field(
                &request,
                if is_openai { OPENAI_FIELDS } else { ANTHROPIC_FIELDS },
            ),
        })
    }

    pub fn add_max_tokens(&mut self) -> Result<()> {
        self.body = edited(&self.body, &[("max_tokens", json!(self.declared_output))])
            .map_err(Error::damaged)?;
        Ok(())
    }

    /// Under a cap, a request whose usage has no bound is refused.
    pub fn bound(
        &self,
        prices: Option<&ModelPrices>,
        provider_tools: bool,
        budget: &Budget,
    ) -> Result<Bound> {
        let unbounded = |why: String| {
            Err(Error::OverBudget(Reason::new(
                "unbounded",
                format!("this run has a cap, and {why}"),
            )))
        };
        let context_tokens = prices.and_then(|prices| prices.context_tokens);
        let input = self.input_tokens.or(context_tokens.filter(|_| !self.widens_context));
        if let Some(tool) = self.provider_tool.as_ref().filter(|_| !provider_tools) {
            return Err(Error::Forbidden(format!(
                "{tool:.64?} runs inside the provider, past the gate, and the connection's `provider_tools` is off"
            )));
        }
        if budget.max_cost.is_some() && prices.is_none() {
            return unbounded(format!(
                "the connection has no price for the model {:.128?}",
                self.model
            ));
        }
        if budget.max_cost.is_some() || budget.max_tokens.is_some() {
            if let Some(what) = self.provider_tool.as_ref().or(self.unknown_field.as_ref()) {
                return unbounded(format!("what {what:.64?} could use is not known"));
            }
            if input.is_none() {
                return unbounded("only the model's `context_tokens` could bound a request with more than text in it".into());
            }
        }
        Ok(Bound {
            input: input.unwrap_or(self.body.len() as u64),
            output: self.output_tokens,
            answers: self.answers,
            predicted_tokens: self.predicted_tokens,
        })
    }
}

/// Everything else stays as it was written: the order of a schema's keys matters to a model.
fn edited(text: &str, edits: &[(&str, Value)]) -> serde_json::Result<String> {
    if edits.is_empty() {
        return Ok(text.into());
    }
    let UniqueMap::<Box<RawValue>>(mut fields) = serde_json::from_str(text)?;
    for (field, value) in edits {
        fields.insert((*field).into(), to_raw_value(value)?);
    }
    serde_json::to_string(&fields)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn input_tokens(request: &Value, text: &str) -> Option<u64> {
    let is_plain = |message: &Value| is_text(&message["content"]) && message["audio"].is_null();
    (is_text(&request["system"]) && items(&request["messages"]).iter().all(is_plain))
        .then_some(())?;
    let tools = items(&request["tools"]);
    let defined = tools.iter().filter(|tool| is_defined(tool)).count() as u64;
    let instructed = ["tools", "functions", "response_format", "output_config", "output_format"];
    let instructions = instructed.iter().filter(|field| request.get(field).is_some());
    // Providers write schemas and calls out again, with a space after each separator.
    let spaces = text.bytes().filter(|byte| matches!(byte, b',' | b':')).count();
    Some(
        (text.len() + spaces) as u64
            + PREAMBLE_TOKENS
            + instructions.count() as u64 * TOOL_USE_TOKENS
            + defined * DEFINED_TOOL_TOKENS,
    )
}

fn is_text(content: &Value) -> bool {
    let is_text_block = |block: &Value| {
        block["type"].as_str().is_some_and(|kind| TEXT_BLOCKS.contains(&kind))
            && is_text(&block["content"])
    };
    !content.is_object() && items(content).iter().all(is_text_block)
}

fn is_defined(tool: &Value) -> bool {
    tool["type"]
        .as_str()
        .is_some_and(|kind| DEFINED_TOOLS.iter().any(|start| kind.starts_with(start)))
}

fn provider_tool(request: &Value) -> Option<String> {
    let tools = items(&request["tools"]).iter().filter(|tool| !is_defined(tool));
    let mut kinds = tools.filter_map(|tool| tool["type"].as_str());
    let by_field = || PROVIDER_TOOL_FIELDS.into_iter().find(|field| !request[field].is_null());
    kinds.find(|kind| !matches!(*kind, "custom" | "function")).or_else(by_field).map(Into::into)
}

fn unknown_field(request: &Value, known: &str) -> Option<String> {
    let only_clears =
        |edit: &Value| edit["type"].as_str().is_some_and(|kind| kind.starts_with("clear_"));
    let is_known = |field: &str, value: &Value| match field {
        _ if value.is_null() => true,
        // Other tiers have other prices, and other edits run the model again.
        "service_tier" => {
            matches!(value.as_str(), Some("auto" | "default" | "flex" | "standard_only"))
        }
        "context_management" => items(&value["edits"]).iter().all(only_clears),
        "stream" => value.is_boolean(),
        _ => known.split_whitespace().any(|each| each == field),
    };
    request
        .as_object()?
        .iter()
        .find(|(field, value)| !is_known(field, value))
        .map(|(field, _)| field.clone())
}
