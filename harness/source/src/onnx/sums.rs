//! A dimension that follows from others, such as `past_sequence_length + sequence_length`.

use overtake_array::Point;

use super::inputs::flag_name;

#[derive(Clone, PartialEq)]
pub struct Sum {
    /// Each is a factor, times some dimensions.
    pub terms: Vec<(i64, Vec<String>)>,
}

impl Sum {
    /// `None` unless the text is such a formula, of dimensions that `is_dimension` knows.
    pub fn parse(text: &str, is_dimension: impl Fn(&str) -> bool) -> Option<Self> {
        let signed = text.replace('-', "+-");
        let terms = signed.split('+').map(str::trim).filter(|term| !term.is_empty()).map(|term| {
            let (mut factor, term) = term.strip_prefix('-').map_or((1i64, term), |rest| (-1, rest));
            let mut names = Vec::new();
            for word in term.split('*').map(str::trim) {
                match word.parse() {
                    Ok(number) => factor = factor.checked_mul(number)?,
                    Err(_) => names.push(Some(flag_name(word)).filter(|name| is_dimension(name))?),
                }
            }
            Some((factor, names))
        });
        let terms = terms.collect::<Option<Vec<_>>>()?;
        text.contains(['+', '-', '*']).then_some(Self { terms })
    }

    pub fn length(&self, point: &Point) -> usize {
        let size = |name: &String| point.get(name).unwrap_or(1) as i64;
        let terms = self.terms.iter();
        let each =
            terms.map(|(factor, names)| names.iter().map(size).fold(*factor, i64::saturating_mul));
        each.fold(0, i64::saturating_add).max(0) as usize
    }

    pub fn names_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.terms.iter_mut().flat_map(|(_, names)| names)
    }
}

impl std::fmt::Display for Sum {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let each = self.terms.iter().map(|(factor, names)| {
            let factor = (*factor != 1 || names.is_empty()).then(|| factor.to_string());
            Vec::from_iter(factor.into_iter().chain(names.iter().cloned())).join("*")
        });
        write!(f, "({})", Vec::from_iter(each).join("+").replace("+-", "-"))
    }
}
