//! One finding for each cause, however many processes met it.

use rusqlite::Connection;
use warplens_causes::{Cause, Finding, Severity};

const MAX_CAUSES: usize = 64;
const MAX_LINES: usize = 10;
const MAX_LINE_CHARS: usize = 1000;
const MAX_PROCESSES_NAMED: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct Findings {
    merged: Vec<Merged>,
}

#[derive(Debug)]
struct Merged {
    /// Its evidence is in `lines`.
    finding: Finding,
    lines: Vec<Line>,
    left_out: u64,
}

/// Something that was seen, and who saw it.
#[derive(Debug)]
struct Line {
    text: String,
    processes: Vec<String>,
}

impl Findings {
    pub fn add(&mut self, mut finding: Finding, process: Option<&str>) {
        let mut evidence = std::mem::take(&mut finding.evidence);
        let fix = std::mem::take(&mut finding.fix);
        let known = self.merged.iter().position(|merged| merged.finding.cause == finding.cause);
        let index = known.unwrap_or(self.merged.len());
        if index == MAX_CAUSES {
            return;
        }
        if known.is_none() {
            self.merged.push(Merged { finding: finding.clone(), lines: Vec::new(), left_out: 0 });
        }
        let merged = &mut self.merged[index];
        merged.finding.severity = merged.finding.severity.min(finding.severity);
        if finding.message != merged.finding.message {
            evidence.insert(0, finding.message);
        }
        if evidence.is_empty() && process.is_some() {
            evidence.push(String::new());
        }
        evidence.iter().for_each(|text| merged.add_evidence(one_line(text), process));
        merged.add_fix(&fix);
    }

    pub fn revise(&mut self, revise: impl Fn(Finding) -> Finding) {
        for merged in &mut self.merged {
            merged.finding = revise(merged.finding.clone());
            for text in std::mem::take(&mut merged.finding.evidence) {
                merged.add_evidence(one_line(&text), None);
            }
        }
    }

    /// For a finding that turned out to be harmless once every process was known.
    pub fn make_note(&mut self, cause: &Cause, message: &str) {
        for merged in self.merged.iter_mut().filter(|merged| merged.finding.cause == cause.name) {
            merged.finding.severity = Severity::Note;
            merged.finding.message = message.to_owned();
        }
    }

    /// Takes back what one process saw of a cause, for a finding that explains it better.
    pub fn withdraw(&mut self, cause: &Cause, process: &str) -> Vec<String> {
        let mut seen = Vec::new();
        self.merged.retain_mut(|merged| {
            if merged.finding.cause != cause.name {
                return true;
            }
            merged.lines.retain_mut(|line| {
                let Some(place) = line.processes.iter().position(|it| it == process) else {
                    return true;
                };
                line.processes.remove(place);
                seen.push(line.text.clone());
                !line.processes.is_empty()
            });
            seen.is_empty() || !merged.lines.is_empty()
        });
        seen
    }

    pub fn any_error(&self) -> bool {
        self.merged.iter().any(|merged| merged.finding.severity == Severity::Error)
    }

    /// Writes the most serious first.
    pub fn save(&self, db: &Connection) -> rusqlite::Result<()> {
        let mut merged: Vec<_> = self.merged.iter().collect();
        merged.sort_by_key(|merged| merged.finding.severity);
        for entry in merged {
            let Finding { cause, severity, message, fix, .. } = &entry.finding;
            db.execute(
                "INSERT INTO _findings VALUES (NULL, ?, ?, ?, ?, ?)",
                (cause, severity.as_str(), message, entry.evidence().join("\n"), fix.join("\n")),
            )?;
        }
        Ok(())
    }
}

impl Merged {
    fn add_evidence(&mut self, text: String, process: Option<&str>) {
        let index = self.lines.iter().position(|line| line.text == text);
        let index = index.unwrap_or(self.lines.len());
        if index == MAX_LINES {
            self.left_out += 1;
            return;
        }
        if index == self.lines.len() {
            self.lines.push(Line { text, processes: Vec::new() });
        }
        let processes = &mut self.lines[index].processes;
        if let Some(process) = process.filter(|new| !processes.iter().any(|old| old == new)) {
            processes.push(process.to_owned());
        }
    }

    /// New steps were made for their occurrence, so they go ahead of the first shared one.
    fn add_fix(&mut self, steps: &[String]) {
        let fix = &mut self.finding.fix;
        let steps: Vec<_> = steps.iter().map(|step| one_line(step)).collect();
        let mut place = fix.iter().position(|step| steps.contains(step)).unwrap_or(fix.len());
        for step in steps {
            if fix.len() < MAX_LINES && !fix.contains(&step) {
                fix.insert(place, step);
                place += 1;
            }
        }
    }

    fn evidence(&self) -> Vec<String> {
        let more = (self.left_out > 0).then(|| format!("and {} more like these", self.left_out));
        self.lines.iter().map(Line::sentence).chain(more).collect()
    }
}

impl Line {
    fn sentence(&self) -> String {
        let named = self.processes.len().min(MAX_PROCESSES_NAMED);
        let mut who = self.processes[..named].join(", ");
        if self.processes.len() > named {
            who += &format!(" and {} more", self.processes.len() - named);
        }
        let separator = if who.is_empty() || self.text.is_empty() { "" } else { ": " };
        format!("{who}{separator}{}", self.text)
    }
}

/// The profile keeps a list as lines of text.
fn one_line(text: &str) -> String {
    text.replace(['\r', '\n'], " ").chars().take(MAX_LINE_CHARS).collect()
}
