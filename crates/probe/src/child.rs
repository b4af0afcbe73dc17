//! The child process, and the lines in which it answers.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use warplens_platform::guest;

/// The start of a line that holds an answer.
const ANSWER_MARK: &str = "warplens-probe: ";
/// How long a process gets to end by itself, and again to die.
const GRACE: Duration = Duration::from_secs(2);
/// How long a process that was killed is waited for when nothing depends on its end.
const BRIEF_GRACE: Duration = Duration::from_millis(20);
/// Between two looks at whether a process has ended.
const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(2);
const MAX_LINE_BYTES: u64 = 64 << 20;
/// With this many unread, the child has to wait.
const MAX_ANSWERS: usize = 1024;

/// Why a child gave no answer. Each reads on from "it" or "a process that…".
#[derive(Debug, thiserror::Error)]
pub enum NoAnswer {
    /// It did not start, died, or wrote nonsense.
    #[error("{0}")]
    Crashed(String),
    /// It ran out of this time, and was killed.
    #[error("gave no answer in {0:?}")]
    Hung(Duration),
}

/// The child's side of [`Child::answer`].
///
/// # Errors
/// If the parent has gone.
pub fn answer(answer: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "\n{ANSWER_MARK}{}", serde_json::to_string(answer)?)
}

/// A process that gives answers, and ends with this value.
#[derive(Debug)]
pub struct Child {
    process: io::Result<process::Child>,
    answer: Receiver<Vec<u8>>,
    started: Instant,
    time_limit: Duration,
}

impl Child {
    /// Gives a request to the `warplens` binary. A failure to start it is its first answer.
    pub fn start(warplens: &Path, request: &impl Serialize, time_limit: Duration) -> Self {
        let mut command = Command::new(warplens);
        command.arg("probe").arg(serde_json::to_string(request).unwrap_or_default());
        Self::of_command(command, time_limit)
    }

    fn of_command(mut command: Command, time_limit: Duration) -> Self {
        // Another profiler's library would take CUPTI, and is not ours to start.
        command.env_remove("CUDA_INJECTION64_PATH").env_remove("NVTX_INJECTION64_PATH");
        // Inside a run the shim puts those back. With no spool, the child is still not recorded.
        command.env("WARPLENS_SPOOL", "");
        // The driver would otherwise keep our compiled kernel in the user's home.
        command.env("CUDA_CACHE_DISABLE", "1");
        let mut process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let (send, answer) = mpsc::sync_channel(MAX_ANSWERS);
        if let Some(output) = process.as_mut().ok().and_then(|process| process.stdout.take()) {
            // Libraries print things too, so the answer is known by its mark.
            // With no thread, the channel closes and there is no answer.
            let _ = guest::spawn_thread(move || {
                let (mut output, mut line) = (BufReader::new(output), Vec::new());
                while (&mut output).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok()
                    && line.pop() == Some(b'\n')
                {
                    if let Some(answer) = line.strip_prefix(ANSWER_MARK.as_bytes()) {
                        let _ = send.send(answer.to_vec());
                    }
                    line.clear();
                }
            });
        }
        Self { process, answer, started: Instant::now(), time_limit }
    }

    /// Lets a probe that waits for its turn go on, with the whole time limit before it.
    pub fn give_turn(&mut self) {
        self.started = Instant::now();
        if let Some(input) = self.process.as_mut().ok().and_then(|it| it.stdin.as_mut()) {
            // If it has died, its answer will say so.
            let _ = input.write_all(b"\n");
        }
    }

    /// Sends it a line of JSON. One that has died is no error.
    pub fn tell(&mut self, message: &impl Serialize) {
        if let Some(input) = self.process.as_mut().ok().and_then(|it| it.stdin.as_mut()) {
            let line = serde_json::to_string(message).unwrap_or_default() + "\n";
            let _ = input.write_all(line.as_bytes());
        }
    }

    /// Its next answer, if that has come already.
    pub fn ready<T: DeserializeOwned>(&mut self) -> Option<T> {
        serde_json::from_slice(&self.answer.try_recv().ok()?).ok()
    }

    /// Its id, if it started.
    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().ok().map(process::Child::id)
    }

    /// Kills it, and hardly waits: the driver can take a second to let go of a process.
    pub fn dismiss(mut self) {
        let ended = Err(io::ErrorKind::Interrupted.into());
        // If the launcher has reaped it with the program's orphans, its id is not ours to kill.
        if let Ok(mut process) = std::mem::replace(&mut self.process, ended)
            && matches!(process.try_wait(), Ok(None))
        {
            let _ = process.kill();
            wait(&mut process, BRIEF_GRACE);
        }
    }

    /// Waits for its next answer.
    ///
    /// # Errors
    /// If it crashes or hangs first.
    pub fn answer<T: DeserializeOwned>(&mut self) -> Result<T, NoAnswer> {
        let process = (self.process.as_mut())
            .map_err(|error| NoAnswer::Crashed(format!("could not be started: {error}")))?;
        log::debug!("waiting for the probe with pid {}", process.id());
        let answer =
            self.answer.recv_timeout(self.time_limit.saturating_sub(self.started.elapsed()));
        log::debug!("the probe {}", if answer.is_ok() { "has answered" } else { "gave no answer" });
        match answer {
            Ok(answer) => serde_json::from_slice(&answer)
                .map_err(|error| NoAnswer::Crashed(format!("gave a garbled answer: {error}"))),
            Err(RecvTimeoutError::Timeout) => {
                let _ = process.kill();
                Err(NoAnswer::Hung(self.time_limit))
            }
            Err(RecvTimeoutError::Disconnected) => {
                let status =
                    wait(process, GRACE).map_or(String::new(), |status| format!(" ({status})"));
                Err(NoAnswer::Crashed(format!("ended with no answer{status}")))
            }
        }
    }
}

impl Drop for Child {
    /// Waits for its end, since the next probe needs the GPU's counters free.
    fn drop(&mut self) {
        let Ok(process) = &mut self.process else { return };
        drop(process.stdin.take());
        // A program that the agent is in may have reaped it, and its id is then not ours to kill.
        if wait(process, GRACE).is_none() && process.try_wait().is_ok() {
            let _ = process.kill();
            wait(process, GRACE);
        }
    }
}

/// Waits for a process to end, up to a limit: one stuck inside the driver cannot even be killed.
pub fn wait(process: &mut process::Child, limit: Duration) -> Option<ExitStatus> {
    let began = Instant::now();
    loop {
        // Most end at once, and a run waits for those.
        let pause = (began.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        match process.try_wait() {
            Ok(None) if began.elapsed() < limit => thread::sleep(pause),
            ended => return ended.ok().flatten(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome_of(script: &str, time_limit: Duration) -> Result<u32, NoAnswer> {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]);
        Child::of_command(shell, time_limit).answer()
    }

    #[test]
    fn an_answer_is_found_among_a_librarys_chatter() {
        let script = format!(r#"printf 'hello\377\n{ANSWER_MARK}26\n'; cat"#);
        assert_eq!(outcome_of(&script, Duration::from_secs(60)).unwrap(), 26);
    }

    #[test]
    fn a_crash_and_a_hang_are_results() {
        let crashed = outcome_of("kill -9 $$", Duration::from_secs(60));
        assert!(
            matches!(&crashed, Err(NoAnswer::Crashed(how)) if how.contains("SIGKILL")),
            "{crashed:?}"
        );
        let hung = outcome_of("exec sleep 60", Duration::from_millis(20));
        assert!(matches!(hung, Err(NoAnswer::Hung(_))), "{hung:?}");
    }
}
