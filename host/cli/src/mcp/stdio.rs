//! Serves MCP on standard input and output, with one message on each line.

use anyhow::Result;
use lockgate_gate::text;
use lockgate_mcp::{Door, Gateway, MESSAGE_BYTES_MAX, protect_arguments};
use rmcp::{
    ErrorData, RoleServer, ServiceExt,
    model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage},
    service::ServerInitializeError,
    transport::{Transport, async_rw::AsyncRwTransport},
};
use serde::Deserialize;
use tokio::{
    io::{self, AsyncBufReadExt, AsyncReadExt, BufReader, Empty, Stdin, Stdout},
    sync::mpsc,
};

type Received = Result<ClientJsonRpcMessage, ServerJsonRpcMessage>;

/// Parses the messages itself, so that arguments reach the gate as they were written.
struct Lines {
    received: mpsc::Receiver<Received>,
    output: AsyncRwTransport<RoleServer, Empty, Stdout>,
}

#[derive(Deserialize)]
struct Addressed {
    id: Option<RequestId>,
}

/// Returns when the client closes its end.
pub async fn serve(door: Door<impl Gateway>) -> Result<()> {
    let (sender, received) = mpsc::channel(16);
    tokio::spawn(async move {
        let mut input = BufReader::new(io::stdin());
        while let Ok(Some(message)) = read(&mut input).await
            && sender.send(message).await.is_ok()
        {}
    });
    match door
        .serve(Lines { received, output: AsyncRwTransport::new_server(io::empty(), io::stdout()) })
        .await
    {
        Ok(serving) => Ok(serving.waiting().await.map(drop)?),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

async fn read(input: &mut BufReader<Stdin>) -> io::Result<Option<Received>> {
    let (mut line, mut is_too_long) = (Vec::new(), false);
    loop {
        line.clear();
        let length = input.take(MESSAGE_BYTES_MAX as u64).read_until(b'\n', &mut line).await?;
        match length {
            0 => return Ok(None),
            MESSAGE_BYTES_MAX if !line.ends_with(b"\n") => is_too_long = true,
            _ if is_too_long => {
                let problem =
                    format!("a message is past the size limit of {MESSAGE_BYTES_MAX} bytes");
                return Ok(Some(Err(ServerJsonRpcMessage::error(
                    ErrorData::invalid_request(problem, None),
                    None,
                ))));
            }
            _ if line.trim_ascii().is_empty() => {}
            _ => return Ok(Some(parse(&line))),
        }
    }
}

#[expect(clippy::result_large_err, reason = "both sides are messages")]
fn parse(line: &[u8]) -> Received {
    let text = &*text::decode_utf8(line).unwrap_or_default();
    protect_arguments(text).and_then(|message| serde_json::from_str(&message)).map_err(|error| {
        let refusal = match serde_json::from_str::<Addressed>(text) {
            Ok(Addressed { id }) => (ErrorData::invalid_request(format!("{error:.500}"), None), id),
            Err(_) => (ErrorData::parse_error("not a JSON-RPC message in UTF-8", None), None),
        };
        ServerJsonRpcMessage::error(refusal.0, refusal.1)
    })
}

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.output.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            match self.received.recv().await? {
                Ok(message) => return Some(message),
                Err(refusal) => drop(tokio::spawn(self.output.send(refusal))),
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.close().await
    }
}
