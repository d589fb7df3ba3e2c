//! Splitting a script into commands of words, with their quotes still on.

/// What comes after a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    Line,
    And,
    Or,
    /// `;;`
    CaseArm,
    /// The `)` of a `case` pattern, or of a subshell.
    Close,
}

#[derive(Debug)]
pub struct Command<'a> {
    pub words: Vec<&'a str>,
    pub end: End,
    /// From 1.
    pub line: usize,
}

pub struct Lexer<'a> {
    rest: &'a str,
    line: usize,
    here_document: Option<&'a str>,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1, here_document: None }
    }

    fn advance(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest.starts_with(token) && !self.advance(token.len()).is_empty()
    }

    fn skip_line(&mut self) -> &'a str {
        self.advance(self.rest.find('\n').unwrap_or(self.rest.len()))
    }

    fn skip_blanks(&mut self) {
        loop {
            self.advance(self.rest.len() - self.rest.trim_start_matches([' ', '\t']).len());
            // Blanks after a backslash are a slip that nobody means.
            let continued = self.rest.strip_prefix('\\').map(|rest| rest.trim_start_matches([' ', '\t']));
            match continued.filter(|rest| rest.starts_with('\n')) {
                Some(rest) => drop(self.advance(self.rest.len() - rest.len() + 1)),
                None if self.rest.starts_with('#') => drop(self.skip_line()),
                None => return,
            }
        }
    }

    fn skip_here_document(&mut self) {
        let Some(delimiter) = self.here_document.take() else { return };
        while !self.rest.is_empty() && self.skip_line().trim() != delimiter {
            self.take("\n");
        }
    }

    fn word(&mut self, is_literal: bool) -> &'a str {
        self.advance(word_length(self.rest, is_literal))
    }

    fn end(&mut self, in_test: bool) -> Option<End> {
        if self.rest.is_empty() || self.take("\n") {
            self.skip_here_document();
            return Some(End::Line);
        }
        let ends =
            [(";;", End::CaseArm), (";", End::Line), ("&&", End::And), ("||", End::Or), (")", End::Close)];
        let known = if in_test { &ends[..2] } else { &ends[..] };
        let end = known.iter().find(|(token, _)| self.take(token)).map(|(_, end)| *end);
        end.or_else(|| {
            (!in_test && !self.rest.starts_with("&>") && (self.take("| ") || self.take("&")))
                .then_some(End::Line)
        })
    }

    fn redirection(&mut self) -> bool {
        let operator = self.rest.trim_start_matches(['1', '2', '&']);
        if !operator.starts_with(['<', '>']) || self.rest.len() - operator.len() > 1 {
            return false;
        }
        let target = operator.trim_start_matches(['<', '>', '&', '-']);
        let operator = self.advance(self.rest.len() - target.len());
        self.skip_blanks();
        let target = self.word(false);
        if matches!(operator, "<<" | "<<-") {
            self.here_document = Some(target.trim_matches(['"', '\'', '\\']));
        }
        true
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Command<'a>;

    fn next(&mut self) -> Option<Command<'a>> {
        if self.rest.is_empty() {
            return None;
        }
        let (mut words, line, mut in_test) = (Vec::<&str>::new(), self.line, false);
        loop {
            self.skip_blanks();
            if let Some(end) = self.end(in_test) {
                return Some(Command { words, end, line });
            }
            if in_test || !self.redirection() {
                // People paste Megatron's expressions without the quotes that a shell would want.
                let is_expression =
                    words.last().is_some_and(|flag| flag.ends_with("-freq") || flag.ends_with("-layout"));
                let word = self.word(in_test || is_expression);
                in_test = word == "[[" || (in_test && word != "]]");
                words.push(word);
            }
        }
    }
}

/// The words inside an array's parentheses.
pub fn array_items(inside: &str) -> impl Iterator<Item = &str> {
    Lexer::new(inside).flat_map(|command| command.words)
}

/// At least one character, unless `text` is empty or starts a new line.
fn word_length(text: &str, is_literal: bool) -> usize {
    let mut length = 0;
    while let Some(next) = text[length..].chars().next() {
        let rest = &text[length..];
        let is_operator =
            matches!(next, ';' | '&' | ')' | '<' | '>') || rest.starts_with("| ") || rest.starts_with("||");
        if matches!(next, ' ' | '\t' | '\n') || (length > 0 && (next == ';' || (is_operator && !is_literal)))
        {
            break;
        }
        // A lone `(` opens a subshell, whose commands are read like any others.
        length += if length == 0
            && next == '('
            && !is_literal
            && !rest.starts_with("((")
            && !rest.starts_with("()")
        {
            return 1;
        } else {
            unit_length(rest)
        };
    }
    length
}

/// The length of the character, escape, quotation or bracketed group that `text` starts with.
pub fn unit_length(text: &str) -> usize {
    let mut closers = Vec::new();
    let mut characters = text.char_indices().peekable();
    let mut previous = ' ';
    while let Some((_, next)) = characters.next() {
        let inside = closers.last().copied();
        let following = characters.peek().map(|&(_, following)| following);
        match next {
            _ if Some(next) == inside => drop(closers.pop()),
            _ if inside == Some('\'') => {}
            '\\' => drop(characters.next()),
            '$' if matches!(following, Some('{' | '(')) => {
                closers.push(if following == Some('{') { '}' } else { ')' });
                characters.next();
            }
            '"' | '`' => closers.push(next),
            _ if inside == Some('"') => {}
            '\'' => closers.push(next),
            '(' => closers.push(')'),
            '#' if inside == Some(')') && previous.is_whitespace() => {
                while characters.next_if(|&(_, skipped)| skipped != '\n').is_some() {}
            }
            _ => {}
        }
        previous = next;
        if closers.is_empty() {
            break;
        }
    }
    characters.peek().map_or(text.len(), |&(end, _)| end)
}
