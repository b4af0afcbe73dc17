//! The figures of views, on real recordings whose truth is known and on invented ones.

mod holds;
mod light;
mod replayed;
mod views;

use std::path::PathBuf;

use serde_json::Value;
use warplens_report::{Filter, Format, Output, View, report};
use warplens_spool::Record;
use warplens_test_support::{Recording, process, recorded};

fn case(name: &str) -> PathBuf {
    recorded::path("cases", name)
}

/// What a view prints, and its notes for standard error.
fn print(files: &[PathBuf], view: &str, format: Format) -> (String, Vec<String>) {
    let (output, mut text) = (Output { format, ..Output::default() }, Vec::new());
    let notes = report(files, View::named(view).unwrap(), &Filter::default(), output, &mut text);
    (String::from_utf8(text).unwrap(), notes.unwrap())
}

fn json(file: PathBuf, view: &str) -> Value {
    print(&[file], view, Format::Json).0.parse().unwrap()
}

/// The named fields of each row of a view.
fn fields(file: PathBuf, view: &str, names: &str) -> Value {
    let pick = |row: &Value| names.split(' ').map(|name| row.get(name).unwrap().clone()).collect();
    json(file, view).as_array().unwrap().iter().map(pick).collect::<Vec<Value>>().into()
}

fn built(records: &[Record<'_>]) -> Recording {
    let recording = Recording::new();
    recording.stream(process(1), records);
    recording.build();
    recording
}
