//! A page: a verdict, cards of figures, then sections.

use askama::Template;

use super::Chart;
use super::terms::Terms;
use crate::text::{Align, Pairs, Table, Tone, clean, format};

/// Rows that a table or a list keeps. Nobody reads more on a page, and `--json` has them all.
const MOST_ROWS: usize = 500;

/// One headline figure.
#[derive(Debug, Clone)]
pub struct Card {
    label: String,
    value: String,
    detail: String,
    tone: Tone,
}

impl Card {
    pub fn new(label: &str, value: impl ToString) -> Self {
        Self { label: shown(label), value: shown(value), detail: String::new(), tone: Tone::Plain }
    }

    /// Small print under the figure.
    #[must_use]
    pub fn detail(self, detail: impl ToString) -> Self {
        Self { detail: shown(detail), ..self }
    }

    #[must_use]
    pub fn tone(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }
}

#[derive(Debug)]
enum Block {
    Paragraph(String),
    Note(String),
    Warnings(Vec<String>),
    Code(String),
    Pairs(Pairs),
    Table(Table),
    Chart(String, Chart),
}

#[derive(Debug, Default)]
struct Section {
    title: String,
    folded: bool,
    blocks: Vec<Block>,
}

/// Blocks go into the section begun last. A section that gets none is left out.
#[derive(Debug, Template)]
#[template(path = "page.html")]
pub struct Page {
    title: String,
    subtitle: String,
    verdict: Option<(Tone, String)>,
    cards: Vec<Card>,
    sections: Vec<Section>,
}

impl Page {
    pub fn new(title: impl ToString) -> Self {
        let (cards, sections) = (Vec::new(), Vec::new());
        Self { title: shown(title), subtitle: String::new(), verdict: None, cards, sections }
    }

    pub fn subtitle(&mut self, text: impl ToString) -> &mut Self {
        self.subtitle = shown(text);
        self
    }

    /// The sentence that answers the reader's question.
    pub fn verdict(&mut self, tone: Tone, text: impl ToString) -> &mut Self {
        self.verdict = Some((tone, shown(text)));
        self
    }

    /// Adds to the verdict that the page has so many warnings, if it has any.
    pub fn point_to_warnings(&mut self, count: usize) -> &mut Self {
        if let Some((_, text)) = self.verdict.as_mut().filter(|_| count > 0) {
            *text += &format!(" See {} below.", format::counted(count, "warning"));
        }
        self
    }

    pub fn card(&mut self, card: Card) -> &mut Self {
        self.cards.push(card);
        self
    }

    pub fn section(&mut self, title: impl ToString) -> &mut Self {
        self.sections.push(Section { title: shown(title), ..Section::default() });
        self
    }

    /// A section that stays closed until it is clicked.
    pub fn folded_section(&mut self, title: impl ToString) -> &mut Self {
        self.sections.push(Section { title: shown(title), folded: true, ..Section::default() });
        self
    }

    pub fn paragraph(&mut self, text: impl ToString) -> &mut Self {
        self.push(Block::Paragraph(shown(text)))
    }

    /// Small print.
    pub fn note(&mut self, text: impl ToString) -> &mut Self {
        self.push(Block::Note(shown(text)))
    }

    /// Adds nothing if there are none.
    pub fn warnings(&mut self, texts: impl IntoIterator<Item = impl ToString>) -> &mut Self {
        let mut texts = texts.into_iter();
        let kept: Vec<String> = texts.by_ref().take(MOST_ROWS).map(shown).collect();
        if kept.is_empty() { self } else { self.push(Block::Warnings(kept)).note_cut(texts.count()) }
    }

    /// A command or a file, with its lines kept.
    pub fn code(&mut self, text: &str) -> &mut Self {
        self.push(Block::Code(text.lines().map(clean).collect::<Vec<_>>().join("\n")))
    }

    pub fn pairs(&mut self, pairs: &Pairs) -> &mut Self {
        self.push(Block::Pairs(pairs.clone()))
    }

    /// Adds nothing if the table has no rows.
    pub fn table(&mut self, table: &Table) -> &mut Self {
        if table.is_empty() {
            return self;
        }
        let (kept, cut) = table.rows.split_at(table.rows.len().min(MOST_ROWS));
        self.push(Block::Table(Table { columns: table.columns.clone(), rows: kept.to_vec() }))
            .note_cut(cut.len())
    }

    /// Adds nothing if the chart has no data. The caption also names it for screen readers.
    pub fn chart(&mut self, caption: impl ToString, chart: impl Into<Chart>) -> &mut Self {
        let chart = chart.into();
        if chart.is_empty() { self } else { self.push(Block::Chart(shown(caption), chart)) }
    }

    pub fn terms(&mut self, lists: &[Terms]) -> &mut Self {
        self.folded_section("What the terms mean").pairs(&lists.concat().into_iter().collect())
    }

    pub fn to_html(&self) -> String {
        super::render(self)
    }

    fn note_cut(&mut self, rows: usize) -> &mut Self {
        if rows == 0 {
            self
        } else {
            self.note(format!("{} more are left out; --json has them all.", format::count(rows)))
        }
    }

    fn push(&mut self, block: Block) -> &mut Self {
        match self.sections.last_mut() {
            Some(section) => section.blocks.push(block),
            None => self.sections.push(Section { blocks: vec![block], ..Section::default() }),
        }
        self
    }
}

fn shown(text: impl ToString) -> String {
    clean(&text.to_string()).into_owned()
}

fn class(tone: &Tone) -> &'static str {
    match tone {
        Tone::Plain => "plain",
        Tone::Good => "good",
        Tone::Warning => "warning",
        Tone::Bad => "bad",
        Tone::Strong => "strong",
        Tone::Faint => "faint",
    }
}

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[cfg(test)]
mod tests {
    use super::*;
    use crate::html::{Axis, Bars, Plot, Point, Series, Span, Timeline};

    #[test]
    fn users_text_stays_text_in_every_place() {
        let text = "</title><img src=x>\"'\u{1}";
        let axis = || Axis::number(text);
        let mut table = Table::new().text([text]);
        table.row([text]);
        let mut bars = Bars::stacked(axis(), [text]).limit(text, 2.0);
        bars.row(text, [1.0]);
        let point = Point::new(1.0, 1.0).tip(text).label(text);
        let plot = Plot::new(Axis::categories(text, [text; 2]), axis())
            .with(Series::line(text, [point]))
            .level(text, 1.0);
        let mut timeline = Timeline::new([text]);
        timeline.lane(text, [Span { start_s: 0.0, end_s: 1.0, kind: 0, name: text.into() }]);
        let svg = Chart::from(plot.clone()).to_svg(text);

        let mut page = Page::new(text);
        page.subtitle(text).verdict(Tone::Good, text).card(Card::new(text, text).detail(text));
        page.section(text).paragraph(text).note(text).warnings([text]).code(text).table(&table);
        page.folded_section(text).pairs(&Pairs::new().with(text, text));
        page.chart(text, bars).chart(text, plot).chart(text, timeline);
        for markup in [page.to_html(), svg] {
            assert!(markup.contains("img src=x"));
            assert!(!markup.contains("<img") && !markup.contains("\"'") && !markup.contains('\u{1}'));
        }
    }

    #[test]
    fn long_tables_are_cut_and_empty_sections_dropped() {
        let mut table = Table::new().figures(["n"]);
        (0..2000).for_each(|n| table.row([n]));
        let html =
            Page::new("").section("Warnings").warnings([""; 0]).section("Rows").table(&table).to_html();
        assert!(html.contains(">499<") && !html.contains(">500<") && html.contains("1,500 more"));
        assert!(!html.contains("Warnings"));
    }
}
