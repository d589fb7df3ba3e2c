//! One report, shown in a terminal, as Markdown or as a page.

use crate::html::{Card, Chart, Page};
use crate::text::{self, Table, Tone, format};

/// Keeps a comment within what code hosts accept.
const MOST_MARKDOWN_ROWS: usize = 50;

/// Where a report goes. A file has room for longer lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    Terminal,
    File,
}

pub struct Document {
    pub(super) title: String,
    pub(super) verdict: (Tone, String),
    /// On the page alone, as are charts.
    pub(super) cards: Vec<Card>,
    pub(super) sections: Vec<Section>,
    pub(super) warnings: Vec<String>,
}

#[derive(Default)]
pub(super) struct Section {
    pub title: String,
    pub paragraphs: Vec<String>,
    pub charts: Vec<(String, Chart)>,
    pub table: Table,
    /// Lines for a shell.
    pub commands: Vec<String>,
    pub note: Option<String>,
}

impl Section {
    pub fn of_table(title: impl ToString, table: Table) -> Self {
        Self { title: title.to_string(), table, ..Self::default() }
    }

    fn has_text(&self) -> bool {
        !(self.paragraphs.is_empty() && self.table.is_empty() && self.commands.is_empty())
    }

    fn script(&self) -> String {
        self.commands.iter().map(|line| text::clean(line)).collect::<Vec<_>>().join("\n")
    }
}

impl Document {
    pub fn to_text(&self) -> String {
        let mut blocks = vec![format!(
            "{}\n{}",
            text::heading(&self.title),
            text::verdict(self.verdict.0, &self.verdict.1)
        )];
        for section in self.sections.iter().filter(|section| section.has_text()) {
            let mut lines = vec![text::heading(&section.title)];
            lines.extend(section.paragraphs.iter().map(|paragraph| text::paragraph(paragraph)));
            lines.extend((!section.table.is_empty()).then(|| section.table.to_string()));
            lines.extend((!section.commands.is_empty()).then(|| section.script()));
            lines.extend(section.note.as_deref().map(text::note));
            blocks.push(lines.join("\n"));
        }
        text::blocks(blocks.into_iter().chain([text::warnings(&self.warnings)]))
    }

    pub fn to_markdown(&self) -> String {
        let mut blocks =
            vec![format!("## {}", escaped(&self.title)), format!("**{}**", escaped(&self.verdict.1))];
        blocks.extend(self.warnings.iter().map(|warning| format!("> Warning: {}", escaped(warning))));
        for section in self.sections.iter().filter(|section| section.has_text()) {
            blocks.push(format!("### {}", escaped(&section.title)));
            blocks.extend(section.paragraphs.iter().map(|paragraph| escaped(paragraph)));
            blocks.extend((!section.table.is_empty()).then(|| markdown_table(&section.table)));
            blocks
                .extend((!section.commands.is_empty()).then(|| format!("```sh\n{}\n```", section.script())));
            blocks.extend(section.note.as_deref().map(escaped));
        }
        text::blocks(blocks) + "\n"
    }

    pub fn into_html(self) -> String {
        let mut page = Page::new(self.title);
        page.verdict(self.verdict.0, self.verdict.1);
        for card in self.cards {
            page.card(card);
        }
        page.section("Warnings").warnings(&self.warnings);
        for section in
            self.sections.into_iter().filter(|section| section.has_text() || !section.charts.is_empty())
        {
            let script = section.script();
            page.section(section.title);
            for paragraph in section.paragraphs {
                page.paragraph(paragraph);
            }
            for (caption, chart) in section.charts {
                page.chart(caption, chart);
            }
            page.table(&section.table);
            if !script.is_empty() {
                page.code(&script);
            }
            if let Some(note) = section.note {
                page.note(note);
            }
        }
        page.to_html()
    }
}

/// What to say under a list of `rows` that is cut to `limit`.
pub(super) fn cut_note(rows: usize, limit: usize) -> Option<String> {
    (rows > limit).then(|| format!("--all shows {} more.", format::count(rows - limit)))
}

fn markdown_table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let rule = |align: &text::Align| if *align == text::Align::Right { "--:" } else { "---" }.to_owned();
    let mut lines = vec![
        line(table.columns.iter().map(|(header, _)| escaped(header)).collect()),
        line(table.columns.iter().map(|(_, align)| rule(align)).collect()),
    ];
    let rows = table.rows.iter().take(MOST_MARKDOWN_ROWS);
    lines.extend(rows.map(|(_, cells)| line(cells.iter().map(|cell| escaped(cell)).collect())));
    if let cut @ 1.. = table.rows.len().saturating_sub(MOST_MARKDOWN_ROWS) {
        lines.push(format!("\nThe JSON output has {}.", format::counted(cut, "more row")));
    }
    lines.join("\n")
}

/// `text` with nothing that Markdown would take for a link, a tag, a cell's end or emphasis.
fn escaped(text: &str) -> String {
    let letters: Vec<char> = text::clean(text).chars().collect();
    let mut plain = String::new();
    for (index, &letter) in letters.iter().enumerate() {
        let is_within_word = || {
            let neighbours = [index.checked_sub(1), Some(index + 1)].map(|at| letters.get(at?));
            neighbours.iter().all(|neighbour| neighbour.is_some_and(|neighbour| neighbour.is_alphanumeric()))
        };
        match letter {
            '<' => plain.push_str("&lt;"),
            '>' => plain.push_str("&gt;"),
            '&' => plain.push_str("&amp;"),
            '_' if is_within_word() => plain.push(letter),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => plain.extend(['\\', letter]),
            _ => plain.push(letter),
        }
    }
    plain
}
