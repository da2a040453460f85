//! Go's layouts, which show how `Mon Jan 2 15:04:05 MST 2006` would be written.

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Year,
    ShortYear,
    Month,
    Day,
    DayOfYear,
    Hour,
    HalfDayHour,
    Minute,
    Second,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Item<'a> {
    Text(&'a str),
    /// With its width, and what pads it to that.
    Number(Field, usize, char),
    MonthName {
        is_short: bool,
    },
    Weekday {
        is_short: bool,
    },
    /// The words for morning and afternoon.
    HalfDay([&'static str; 2]),
    ZoneName,
    /// Such as `-07:00`, or `Z07:00`, which writes UTC as `Z`.
    Offset(&'a str),
    /// Such as `.000`, or `.999`, which drops zeros from the end.
    Fraction(&'a str),
}

/// Each comes before any that it starts with.
const SPELLINGS: [(&str, Item); 23] = [
    ("January", Item::MonthName { is_short: false }),
    ("Jan", Item::MonthName { is_short: true }),
    ("Monday", Item::Weekday { is_short: false }),
    ("Mon", Item::Weekday { is_short: true }),
    ("MST", Item::ZoneName),
    ("PM", Item::HalfDay(["AM", "PM"])),
    ("pm", Item::HalfDay(["am", "pm"])),
    ("2006", Item::Number(Field::Year, 4, '0')),
    ("002", Item::Number(Field::DayOfYear, 3, '0')),
    ("__2", Item::Number(Field::DayOfYear, 3, ' ')),
    ("_2", Item::Number(Field::Day, 2, ' ')),
    ("01", Item::Number(Field::Month, 2, '0')),
    ("02", Item::Number(Field::Day, 2, '0')),
    ("03", Item::Number(Field::HalfDayHour, 2, '0')),
    ("04", Item::Number(Field::Minute, 2, '0')),
    ("05", Item::Number(Field::Second, 2, '0')),
    ("06", Item::Number(Field::ShortYear, 2, '0')),
    ("15", Item::Number(Field::Hour, 2, '0')),
    ("1", Item::Number(Field::Month, 1, '0')),
    ("2", Item::Number(Field::Day, 1, '0')),
    ("3", Item::Number(Field::HalfDayHour, 1, '0')),
    ("4", Item::Number(Field::Minute, 1, '0')),
    ("5", Item::Number(Field::Second, 1, '0')),
];

/// The layout that OPA knows by this name, or else the name itself.
pub fn named(name: &str) -> &str {
    match name {
        "ANSIC" => "Mon Jan _2 15:04:05 2006",
        "UnixDate" => "Mon Jan _2 15:04:05 MST 2006",
        "RubyDate" => "Mon Jan 02 15:04:05 -0700 2006",
        "RFC822" => "02 Jan 06 15:04 MST",
        "RFC822Z" => "02 Jan 06 15:04 -0700",
        "RFC850" => "Monday, 02-Jan-06 15:04:05 MST",
        "RFC1123" => "Mon, 02 Jan 2006 15:04:05 MST",
        "RFC1123Z" => "Mon, 02 Jan 2006 15:04:05 -0700",
        "RFC3339" => "2006-01-02T15:04:05Z07:00",
        "RFC3339Nano" => "2006-01-02T15:04:05.999999999Z07:00",
        layout => layout,
    }
}

pub fn items(layout: &str) -> Vec<Item<'_>> {
    let (mut items, mut text_start) = (Vec::new(), 0);
    for (at, _) in layout.char_indices() {
        if at >= text_start
            && let Some((length, item)) = item_at(&layout[at..])
        {
            items.extend((at > text_start).then(|| Item::Text(&layout[text_start..at])));
            items.push(item);
            text_start = at + length;
        }
    }
    items.extend((layout.len() > text_start).then(|| Item::Text(&layout[text_start..])));
    items
}

fn item_at(rest: &str) -> Option<(usize, Item<'_>)> {
    if let Some(after) = rest.strip_prefix(['-', 'Z']) {
        let shapes = ["070000", "07:00:00", "0700", "07:00", "07"];
        let length = 1 + shapes.into_iter().find(|shape| after.starts_with(shape))?.len();
        return Some((length, Item::Offset(&rest[..length])));
    }
    if let Some(after) = rest.strip_prefix(['.', ',']) {
        let digit = after.chars().next().filter(|digit| matches!(digit, '0' | '9'))?;
        let after = after.trim_start_matches(digit);
        let length = rest.len() - after.len();
        let is_whole = !after.starts_with(|next: char| next.is_ascii_digit());
        return is_whole.then(|| (length, Item::Fraction(&rest[..length])));
    }
    let (spelling, item) = SPELLINGS.iter().find(|(spelling, _)| rest.starts_with(spelling))?;
    let after = &rest[spelling.len()..];
    let is_part_of_more = match *spelling {
        "Jan" | "Mon" => after.starts_with(|next: char| next.is_ascii_lowercase()),
        "_2" => after.starts_with("006"),
        _ => false,
    };
    (!is_part_of_more).then_some((spelling.len(), *item))
}
