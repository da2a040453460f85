//! Reads a time in a layout.

use chrono::{Datelike, NaiveDate};

use super::{
    layout::{self, Field, Item},
    local_time::{WEEKDAYS, month_names},
};

/// Seconds since 1970, and the nanosecond. As in Go, the name of a zone does not move the time.
pub fn parse(layout: &str, text: &str) -> Option<(i64, i64)> {
    let items = layout::items(layout);
    let mut reader = Reader { rest: text, ..Reader::default() };
    for (at, item) in items.iter().enumerate() {
        reader.item(*item)?;
        // Seconds may have a fraction that the layout does not show.
        let next = items[at + 1..].iter().find(|next| !matches!(next, Item::Text(_)));
        if matches!(item, Item::Number(Field::Second, ..))
            && !matches!(next, Some(Item::Fraction(_)))
        {
            reader.fraction(None);
        }
    }
    reader.finish()
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    year: u32,
    month: Option<u32>,
    day: Option<u32>,
    day_of_year: Option<u32>,
    clock: [u32; 3],
    nanosecond: i64,
    is_afternoon: Option<bool>,
    offset: i64,
    is_utc: bool,
}

impl Reader<'_> {
    fn item(&mut self, item: Item) -> Option<()> {
        match item {
            Item::Text(text) => self.text(text)?,
            Item::Number(field, width, padding) => self.number(field, width, padding)?,
            Item::MonthName { is_short } => {
                self.month = Some(self.name(month_names(), is_short)? + 1)
            }
            Item::Weekday { is_short } => _ = self.name(WEEKDAYS, is_short)?,
            Item::HalfDay(words) => {
                self.is_afternoon = Some(words.iter().position(|word| self.eat(word))? == 1)
            }
            Item::ZoneName if self.eat("UTC") => self.is_utc = true,
            Item::ZoneName => self.rest = &self.rest[zone_name_length(self.rest)?..],
            Item::Offset(shape) if shape.starts_with('Z') && self.eat("Z") => self.is_utc = true,
            Item::Offset(shape) => self.offset = self.offset(shape)?,
            Item::Fraction(shape) if shape.ends_with('9') => _ = self.fraction(None),
            Item::Fraction(shape) => self.fraction(Some(shape.len() - 1))?,
        }
        Some(())
    }

    fn finish(self) -> Option<(i64, i64)> {
        let Self { year, month, day, mut clock, .. } = self;
        let year = year.cast_signed();
        let date = match self.day_of_year {
            None => NaiveDate::from_ymd_opt(year, month.unwrap_or(1), day.unwrap_or(1))?,
            Some(day_of_year) => NaiveDate::from_yo_opt(year, day_of_year).filter(|date| {
                month.is_none_or(|month| month == date.month())
                    && day.is_none_or(|day| day == date.day())
            })?,
        };
        match self.is_afternoon {
            Some(true) if clock[0] < 12 => clock[0] += 12,
            Some(false) if clock[0] == 12 => clock[0] = 0,
            _ => {}
        }
        let wall = date.and_hms_opt(clock[0], clock[1], clock[2])?;
        let seconds = wall.and_utc().timestamp() - if self.is_utc { 0 } else { self.offset };
        self.rest.is_empty().then_some((seconds, self.nanosecond))
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// A run of spaces matches any run of spaces, or the end.
    fn text(&mut self, mut text: &str) -> Option<()> {
        while let Some(letter) = text.chars().next() {
            if letter == ' ' && (self.rest.is_empty() || self.rest.starts_with(' ')) {
                (text, self.rest) =
                    (text.trim_start_matches(' '), self.rest.trim_start_matches(' '));
            } else {
                (text, self.rest) = (&text[letter.len_utf8()..], self.rest.strip_prefix(letter)?);
            }
        }
        Some(())
    }

    fn digits(&mut self, least: usize, most: usize) -> Option<u32> {
        let length = self.rest.bytes().take(most).take_while(u8::is_ascii_digit).count();
        let digits;
        (digits, self.rest) = self.rest.split_at(length);
        digits.parse().ok().filter(|_| length >= least)
    }

    fn number(&mut self, field: Field, width: usize, padding: char) -> Option<()> {
        for _ in 1..if padding == ' ' { width } else { 0 } {
            self.eat(" ");
        }
        let least = if padding == ' ' || field == Field::Hour { 1 } else { width };
        match (field, self.digits(least, width.max(2))?) {
            (Field::Year, year) => self.year = year,
            (Field::ShortYear, year) => self.year = year + if year >= 69 { 1900 } else { 2000 },
            (Field::Month, month @ 1..=12) => self.month = Some(month),
            (Field::Day, day) => self.day = Some(day),
            (Field::DayOfYear, day) => self.day_of_year = Some(day),
            (Field::Hour, hour @ ..24) | (Field::HalfDayHour, hour @ ..=12) => self.clock[0] = hour,
            (Field::Minute, minute @ ..60) => self.clock[1] = minute,
            (Field::Second, second @ ..60) => self.clock[2] = second,
            _ => return None,
        }
        Some(())
    }

    fn name(
        &mut self,
        names: impl IntoIterator<Item = &'static str>,
        is_short: bool,
    ) -> Option<u32> {
        (0..).zip(names).find_map(|(index, name)| {
            let name = if is_short { &name[..3] } else { name };
            let (start, rest) = self.rest.split_at_checked(name.len())?;
            start.eq_ignore_ascii_case(name).then(|| self.rest = rest).map(|()| index)
        })
    }

    fn offset(&mut self, shape: &str) -> Option<i64> {
        let sign = if self.eat("+") { 1 } else { self.eat("-").then_some(-1)? };
        let parts = shape.bytes().filter(u8::is_ascii_digit).count() / 2;
        let mut seconds = 0;
        for (unit, most) in [(3_600, 24), (60, 60), (1, 60)].into_iter().take(parts) {
            if unit != 3_600 && shape.contains(':') && !self.eat(":") {
                return None;
            }
            seconds += unit * self.digits(2, 2).filter(|part| *part <= most)?;
        }
        Some(sign * i64::from(seconds))
    }

    /// Reads nothing if there is no fraction of that length.
    fn fraction(&mut self, length: Option<usize>) -> Option<()> {
        let after = self.rest.strip_prefix(['.', ','])?;
        let found = after.bytes().take_while(u8::is_ascii_digit).count();
        let length = Some(length.unwrap_or(found)).filter(|length| (1..=found).contains(length))?;
        self.nanosecond = format!("{:0<9.9}", &after[..length]).parse().ok()?;
        self.rest = &after[length..];
        Some(())
    }
}

/// Go takes anything that looks like a zone's abbreviation.
fn zone_name_length(text: &str) -> Option<usize> {
    let signed_hours = |text: &str| {
        let digits = text.strip_prefix(['+', '-'])?;
        let length = digits.bytes().take_while(u8::is_ascii_digit).count();
        digits[..length].parse().is_ok_and(|hours: u64| hours <= 23).then_some(1 + length)
    };
    match text.bytes().take_while(u8::is_ascii_uppercase).count() {
        _ if text.len() < 3 => None,
        _ if text.starts_with("ChST") || text.starts_with("MeST") => Some(4),
        _ if text.starts_with("GMT") => Some(3 + signed_hours(&text[3..]).unwrap_or(0)),
        0 => signed_hours(text),
        3 => Some(3),
        length @ (4 | 5) if text[..length].ends_with('T') || &text[..length] == "WITA" => {
            Some(length)
        }
        _ => None,
    }
}
