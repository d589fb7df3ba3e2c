//! Python's integer and list arithmetic, as in `([0]*3+[1]*58)`, and the shell's `$((...))`.

use crate::document::MAX_DEPTH;

/// The longest list that an expression may build.
pub const MAX_ITEMS: usize = 1 << 16;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Evaluated {
    Number(i64),
    List(Vec<i64>),
}

/// `variable` gives the value of a name. Nothing is ever run.
pub fn evaluate(text: &str, variable: &dyn Fn(&str) -> Option<i64>) -> Result<Evaluated, String> {
    let mut parser = Parser { rest: text, variable, depth: 0, items_built: 0 };
    let value = parser.sum()?;
    if parser.rest.trim().is_empty() { Ok(value) } else { Err(parser.unexpected()) }
}

struct Parser<'a> {
    rest: &'a str,
    variable: &'a dyn Fn(&str) -> Option<i64>,
    depth: usize,
    items_built: usize,
}

impl Parser<'_> {
    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn take_any(&mut self, tokens: &[&'static str]) -> Option<&'static str> {
        tokens.iter().copied().find(|token| self.take(token))
    }

    fn unexpected(&self) -> String {
        match self.rest.trim_start().chars().next() {
            Some(found) => format!("has an unexpected `{found}`"),
            None => "ends too early".to_owned(),
        }
    }

    fn sum(&mut self) -> Result<Evaluated, String> {
        self.chain(&["+", "-"], |parser| parser.chain(&["*", "//", "/", "%"], Self::power))
    }

    fn power(&mut self) -> Result<Evaluated, String> {
        self.chain(&["**"], Self::nested_atom)
    }

    fn chain(
        &mut self,
        operators: &[&'static str],
        operand: fn(&mut Self) -> Result<Evaluated, String>,
    ) -> Result<Evaluated, String> {
        let mut left = operand(self)?;
        while let Some(operator) = self.take_any(operators) {
            let right = operand(self)?;
            left = self.apply(operator, left, right)?;
        }
        Ok(left)
    }

    fn nested_atom(&mut self) -> Result<Evaluated, String> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("nests deeper than the limit of {MAX_DEPTH}"));
        }
        let value = self.atom();
        self.depth -= 1;
        value
    }

    fn atom(&mut self) -> Result<Evaluated, String> {
        if self.take("(") {
            let value = self.sum()?;
            return if self.take(")") { Ok(value) } else { Err(self.unexpected()) };
        }
        if self.take("[") {
            return self.list();
        }
        if self.take("-") {
            let value = self.nested_atom()?;
            return self.apply("-", Evaluated::Number(0), value);
        }
        let text = self.rest.trim_start();
        let (word, rest) =
            text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
        if word.is_empty() {
            return Err(self.unexpected());
        }
        self.rest = rest;
        let number = word.parse().ok().or_else(|| (self.variable)(word));
        number
            .map(Evaluated::Number)
            .ok_or_else(|| format!("has `{}`, which is no number", crate::text::excerpt(word)))
    }

    fn list(&mut self) -> Result<Evaluated, String> {
        let mut items = Vec::new();
        while !self.take("]") {
            let Evaluated::Number(item) = self.sum()? else { return Err("has a list in a list".to_owned()) };
            self.build(1)?;
            items.push(item);
            if !self.take(",") && !self.rest.trim_start().starts_with(']') {
                return Err(self.unexpected());
            }
        }
        Ok(Evaluated::List(items))
    }

    /// Counts all the items ever built, which bounds time as well as memory.
    fn build(&mut self, items: usize) -> Result<(), String> {
        self.items_built = self.items_built.saturating_add(items);
        if self.items_built > MAX_ITEMS { Err(format!("builds more than {MAX_ITEMS} items")) } else { Ok(()) }
    }

    fn apply(&mut self, operator: &str, left: Evaluated, right: Evaluated) -> Result<Evaluated, String> {
        use Evaluated::{List, Number};
        match (operator, left, right) {
            ("+", List(mut left), List(right)) => {
                left.extend(right);
                Ok(List(left))
            }
            ("*", List(items), Number(times)) | ("*", Number(times), List(items)) => {
                let times = usize::try_from(times).unwrap_or(0);
                self.build(items.len().saturating_mul(times))?;
                Ok(List(items.repeat(times)))
            }
            (_, Number(left), Number(right)) => {
                let number = match operator {
                    "+" => left.checked_add(right),
                    "-" => left.checked_sub(right),
                    "*" => left.checked_mul(right),
                    "%" => left.checked_rem(right),
                    "**" => u32::try_from(right).ok().and_then(|exponent| left.checked_pow(exponent)),
                    _ => left.checked_div(right),
                };
                number.map(Number).ok_or_else(|| "overflows or divides by zero".to_owned())
            }
            _ => Err(format!("uses `{operator}` on a list")),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Evaluated::{List, Number};
    use super::*;

    fn plain(text: &str) -> Result<Evaluated, String> {
        evaluate(text, &|name| (name == "TP").then_some(8))
    }

    #[test]
    fn follows_python() {
        assert_eq!(plain("([0]*2+[1]*1)*2"), Ok(List(vec![0, 0, 1, 0, 0, 1])));
        assert_eq!(plain(" 2 * [0, 1,] "), Ok(List(vec![0, 1, 0, 1])));
        assert_eq!(plain("1 + 64 / TP * 2**3 - -1"), Ok(Number(66)));
    }

    #[test]
    fn absurd_expressions_are_refused_at_once() {
        for bad in ["[1]*999999999999", "1/0", "9**99", "[[1]]", "[1]-[1]", "exit()", &"(".repeat(100_000)] {
            assert!(plain(bad).is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn runs_of_flags_expand(runs in prop::collection::vec((0..2i64, 0..20usize), 1..8)) {
            let terms: Vec<String> = runs.iter().map(|(flag, times)| format!("[{flag}] * {times}")).collect();
            let flags = runs.iter().flat_map(|&(flag, times)| vec![flag; times]).collect();
            prop_assert_eq!(plain(&terms.join("+")), Ok(List(flags)));
        }
    }
}
