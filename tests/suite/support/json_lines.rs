//! A process that answers lines of JSON with lines of JSON.

use std::process::{Command, Stdio};

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout},
};

pub struct JsonLines {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl JsonLines {
    pub fn start(command: Command) -> Self {
        let mut command = tokio::process::Command::from(command);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    pub async fn send(&mut self, line: impl ToString) {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all((line.to_string() + "\n").as_bytes())
            .await
            .unwrap();
    }

    /// The bound only keeps a failure from hanging.
    pub async fn receive(&mut self) -> Value {
        let line =
            tokio::time::timeout(std::time::Duration::from_secs(120), self.lines.next_line());
        serde_json::from_str(&line.await.unwrap().unwrap().expect("it has ended")).unwrap()
    }

    pub async fn ask(&mut self, line: impl ToString) -> Value {
        self.send(line).await;
        self.receive().await
    }

    /// Closes its input, and waits for it.
    pub async fn finish(mut self) -> bool {
        self.child.wait().await.unwrap().success()
    }
}
