//! Printing. Everything passes through here, so that other people's text cannot reach a terminal raw.

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};

use itertools::Itertools;
use serde::{Serialize, Serializer};
use unicode_width::UnicodeWidthStr;

use crate::domain::{Error, Result, text};

/// Writes to stdout. A reader that has gone, such as `head`, is no error.
pub fn stream(write: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::input(format!("cannot write the output: {error}")).hint("check where it is going"))
        }
        _ => Ok(()),
    }
}

pub fn json(value: &impl Serialize) -> Result<()> {
    stream(|out| serde_json::to_writer(&mut *out, value).map_err(io::Error::from).and_then(|()| writeln!(out)))
}

/// An array, written as its items come.
pub fn json_list(items: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
    stream(|out| {
        serde_json::Serializer::new(&mut *out).collect_seq(items).map_err(io::Error::from).and_then(|()| writeln!(out))
    })
}

pub fn text(lines: &str) -> Result<()> {
    stream(|out| lines.lines().try_for_each(|line| writeln!(out, "{}", text::log_line(line))))
}

/// A word on stderr.
pub fn remark(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", message.to_string().lines().map(text::log_line).join("\n"));
}

pub fn warn(message: impl Display) {
    remark(format!("warning: {message}"));
}

pub fn error(error: &Error) {
    remark(format!("error: {}", error.message));
    error.hint.iter().for_each(|hint| remark(format!("hint: {hint}")));
}

/// Aligned columns under a header, or `empty` if there are no rows. The last column may be any width.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>, empty: &str) -> String {
    let cells = rows.into_iter().map(|row| row.map(|cell| text::line(&cell).into_owned()));
    let rows: Vec<[String; N]> = [header.map(String::from)].into_iter().chain(cells).collect();
    if rows.len() == 1 {
        return empty.into();
    }
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let mut table = String::new();
    for row in &rows {
        for (cell, width) in row.iter().zip(widths).take(N - 1) {
            table.extend([cell.as_str(), &" ".repeat(width - cell.width() + 2)]);
        }
        table.push_str(&row[N - 1]);
        table.truncate(table.trim_end_matches(' ').len());
        table.push('\n');
    }
    table
}
