//! The texts and numbers in a compiled module. They are only hints, so what cannot be read is passed over.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
};

use wasmparser::{DataKind, FunctionBody, Operator, Parser, Payload};

use super::tokens::{Origin, Token};

/// The code of a larger module is an interpreter's, and the policy is in its data.
const CODE_READ_BYTES_MAX: usize = 4 << 20;
const TEXT_BYTES: std::ops::RangeInclusive<usize> = 2..=80;

#[derive(Default)]
struct Reader {
    tokens: Vec<Token>,
    functions: Vec<Function>,
    texts_by_address: HashMap<usize, String>,
    /// Any 32-bit constant may be where a text starts.
    addresses: BTreeSet<usize>,
    /// A compiler turns a comparison with a short text into one with a few integers.
    compared: Vec<u8>,
}

struct Function {
    tokens: Vec<Token>,
    /// Each constant that may be an address, and how many of the tokens come before it.
    addresses: Vec<(usize, usize)>,
}

pub fn tokens(module: &[u8]) -> Vec<Token> {
    let (mut reader, reads_code) = (Reader::default(), module.len() <= CODE_READ_BYTES_MAX);
    for payload in Parser::new(0).parse_all(module).map_while(Result::ok) {
        match payload {
            Payload::CodeSectionEntry(body) if reads_code => reader.read_code(&body),
            Payload::DataSection(segments) => {
                for segment in segments.into_iter().map_while(Result::ok) {
                    let start = match segment.kind {
                        DataKind::Active { offset_expr, .. } => {
                            offset_expr.get_operators_reader().read().ok()
                        }
                        DataKind::Passive => None,
                    };
                    match start {
                        Some(Operator::I32Const { value }) if reads_code => {
                            reader.read_data(segment.data, Some(address(value)));
                        }
                        _ => reader.read_data(segment.data, None),
                    }
                }
            }
            _ => {}
        }
    }
    let Reader { mut tokens, functions, texts_by_address, .. } = reader;
    tokens.extend(functions.into_iter().flat_map(|function| function.resolve(&texts_by_address)));
    tokens
}

impl Function {
    /// With its texts where it uses them, a function reads much like a line of its source.
    fn resolve(mut self, texts: &HashMap<usize, String>) -> Vec<Token> {
        for (address, position) in self.addresses.into_iter().rev() {
            if let Some(text) = texts.get(&address).cloned() {
                self.tokens
                    .insert(position, Token { text, origin: Origin::ModuleCode, line: None });
            }
        }
        let mut hasher = DefaultHasher::new();
        self.tokens.iter().for_each(|token| token.text.hash(&mut hasher));
        self.tokens.iter_mut().for_each(|token| token.line = Some(hasher.finish()));
        self.tokens
    }
}

fn address(value: i32) -> usize {
    value.cast_unsigned() as usize
}

impl Reader {
    fn read_code(&mut self, body: &FunctionBody<'_>) {
        use Operator::*;
        let Ok(operators) = body.get_operators_reader() else { return };
        let operators: Vec<_> = operators.into_iter().map_while(Result::ok).collect();
        let (start, mut addresses) = (self.tokens.len(), Vec::new());
        for (at, operator) in operators.iter().enumerate() {
            let is_compared = matches!(
                operators.get(at + 1),
                Some(I32Eq | I32Ne | I32LtS | I32LtU | I32GtS | I32GtU)
                    | Some(I32LeS | I32LeU | I32GeS | I32GeU)
            );
            match operator {
                I32Const { value } => {
                    self.addresses.insert(address(*value));
                    addresses.push((address(*value), self.tokens.len() - start));
                    if !self.read_piece(&operators[..at], (*value).into()) && is_compared {
                        self.push(value.to_string(), Origin::ModuleData);
                    }
                }
                I64Const { value } if !self.read_piece(&operators[..at], *value) => {
                    self.push(value.to_string(), Origin::ModuleData);
                }
                I64Load { memarg } | I32Load { memarg } => {
                    self.addresses.extend(usize::try_from(memarg.offset));
                }
                F32Const { value } => {
                    self.push(f32::from_bits(value.bits()).to_string(), Origin::ModuleCode);
                }
                F64Const { value } => {
                    self.push(f64::from_bits(value.bits()).to_string(), Origin::ModuleCode);
                }
                _ => {}
            }
        }
        self.end_comparison();
        self.functions.push(Function { tokens: self.tokens.split_off(start), addresses });
    }

    /// Whether the constant is part of a text, which is compared with what was just loaded.
    fn read_piece(&mut self, before: &[Operator<'_>], value: i64) -> bool {
        use Operator::*;
        let (memarg, width) = match before.last() {
            Some(I64Load { memarg }) => (memarg, 8),
            Some(I32Load { memarg } | I64Load32U { memarg }) => (memarg, 4),
            Some(I32Load16U { memarg } | I64Load16U { memarg }) => (memarg, 2),
            Some(I32Load8U { memarg } | I64Load8U { memarg }) => (memarg, 1),
            _ => return false,
        };
        let piece = &value.to_le_bytes()[..width];
        if !piece.iter().all(is_printable) {
            return false;
        }
        let added = match before {
            [.., I32Const { value }, I32Add, _] => address(*value),
            _ => 0,
        };
        let offset = added.saturating_add(usize::try_from(memarg.offset).unwrap_or(usize::MAX));
        if offset == 0 || offset > self.compared.len() {
            self.end_comparison();
        }
        self.compared.truncate(offset);
        self.compared.extend(piece);
        true
    }

    fn end_comparison(&mut self) {
        let text = std::mem::take(&mut self.compared);
        self.push_text(&text, Origin::ModuleCode);
    }

    /// Some compilers put nothing between texts, so each is cut wherever an address points.
    fn read_data(&mut self, data: &[u8], start: Option<usize>) {
        if start.is_some() {
            let words = data.as_chunks::<4>().0.iter();
            self.addresses.extend(words.map(|word| address(i32::from_le_bytes(*word))));
        }
        let mut from = 0;
        for run in data.split(|byte| !is_printable(byte)) {
            if let Some(at) = start.map(|start| start + from).filter(|_| run.len() > 2) {
                let inside = self.addresses.range(at + 1..at + run.len());
                let cuts = [0].into_iter().chain(inside.map(|cut| cut - at)).chain([run.len()]);
                let cuts: Vec<_> = cuts.collect();
                for piece in
                    cuts.windows(2).filter(|piece| TEXT_BYTES.contains(&(piece[1] - piece[0])))
                {
                    let text = String::from_utf8_lossy(&run[piece[0]..piece[1]]);
                    self.texts_by_address.insert(at + piece[0], text.into_owned());
                }
                // Code that copies a text also points into its middle.
                for span in cuts.windows(2).chain(cuts.windows(3)).chain(cuts.windows(4)) {
                    self.push_text(&run[span[0]..span[span.len() - 1]], Origin::ModuleData);
                }
            } else {
                self.push_text(run, Origin::ModuleData);
            }
            from += run.len() + 1;
        }
    }

    fn push_text(&mut self, bytes: &[u8], origin: Origin) {
        if TEXT_BYTES.contains(&bytes.len()) && bytes.iter().any(u8::is_ascii_alphanumeric) {
            self.push(String::from_utf8_lossy(bytes).into_owned(), origin);
        }
    }

    fn push(&mut self, text: String, origin: Origin) {
        if text.len() <= *TEXT_BYTES.end() {
            self.tokens.push(Token { text, origin, line: None });
        }
    }
}

fn is_printable(byte: &u8) -> bool {
    matches!(byte, b' '..=b'~')
}
