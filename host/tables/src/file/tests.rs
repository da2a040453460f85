use super::{Rows, read_bytes};

const PAYEES: [(&str, &str); 2] = [
    ("007", r#"{"account":"007","name":"Zoë"}"#),
    ("12", r#"{"account":"12","name":"Smith, J; \"Jo\""}"#),
];

fn rows(expected: &[(&str, &str)]) -> Rows {
    expected.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

#[test]
fn one_table_reads_alike_however_it_was_saved() {
    let plain = "account,name\n007,Zoë\n12,\"Smith, J; \"\"Jo\"\"\"\n";
    let with = |delimiter| plain.replacen(',', delimiter, 3);
    let utf_16 = |text: &str| -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
    };
    for (name, bytes) in [
        ("a.csv", plain.into()),
        ("a.CSV", plain.trim_end().into()),
        ("a.csv", with(";").into()),
        ("a.csv", with("|").into()),
        ("a.tsv", utf_16(&with("\t").replace('\n', "\r\n"))),
        ("a.csv", format!("\u{feff}{}", plain.replace('\n', "\r\n")).into()),
        ("a.csv", plain.replace('\n', "\r").into()),
        ("a.csv", format!("\n \n,\n{}", plain.replace('\n', "\n\n,\n  \n")).into()),
        ("a.csv", plain.replace('\n', ",,\n").into()),
        ("a.csv", plain.replace("007,", " 007\u{a0}, ").replace(",name", " , name").into()),
        ("a.csv", format!("sep=:\r\n{}", with(":")).into()),
        ("a.csv", format!("\u{feff}\"sep=;\"\n{}", with(";")).into()),
        ("a.json", format!("\u{feff}[{},\n{}]", PAYEES[0].1, PAYEES[1].1).into()),
        ("a.json", format!(r#"{{"007": {}, "12": {}}}"#, PAYEES[0].1, PAYEES[1].1).into()),
        ("a.jsonl", utf_16(&format!("{}\r\n\r\n{}", PAYEES[0].1, PAYEES[1].1))),
    ] {
        let read = read_bytes(name, &bytes, None).map_err(|error| error.to_string());
        assert_eq!(read, Ok(rows(&PAYEES)), "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn the_key_is_the_named_column_or_the_first() {
    for (name, text, key, expected) in [
        ("a.csv", "z,a\n1,2\n", None, ("1", r#"{"a":"2","z":"1"}"#)),
        ("a.csv", "z,a\n1,2\n", Some("a"), ("2", r#"{"a":"2","z":"1"}"#)),
        ("a.csv", "2024\nx\n", Some("2024"), ("x", r#"{"2024":"x"}"#)),
        ("a.csv", "k,v\nx,\"a\n\"\"b\"\"\"\n", None, ("x", r#"{"k":"x","v":"a\n\"b\""}"#)),
        ("a.csv", "sep=,\nk\na;b\n", None, ("a;b", r#"{"k":"a;b"}"#)),
        ("a.jsonl", r#"{"z": 1, "a": 2.50}"#, None, ("1", r#"{"a":2.5,"z":1}"#)),
        ("a.json", r#"[{"z": 1, "a": "x"}]"#, Some("a"), ("x", r#"{"a":"x","z":1}"#)),
        ("a.json", r#"["007"]"#, None, ("007", "true")),
        ("a.json", "[12345678901234567890123]", None, ("12345678901234567890123", "true")),
        ("a.json", r#"{"k": null}"#, None, ("k", "null")),
    ] {
        assert_eq!(read_bytes(name, text.as_bytes(), key).unwrap(), rows(&[expected]), "{text}");
    }
}

#[test]
fn a_doubtful_file_is_refused_with_its_line() {
    let (long_key, long_value) = ("k".repeat(1025), "v".repeat(64 << 10));
    let endless = format!("k,v\na,\"b\n{}", "c,d\n".repeat(300_000));
    for (name, text, key, expected) in [
        ("a.csv", "", None, "a.csv:1: the file has no rows"),
        ("a.csv", "k,v\r\n\r\n", None, ":1: the file has no rows"),
        ("a.csv", "k\r\n\r\na\r\nb\r\n a\r\n", None, ":5: the key is repeated: it is on line 3"),
        ("a.csv", "\rsep=;\rk;v\ra;\"1\r2\"\rb\r", None, ":6: the row has 1 cells"),
        ("a.csv", "k,v\na,1,2\n", None, ":2: the row has 3 cells, and the header names 2"),
        ("a.csv", "k,v\n,1\n", None, ":2: the key is empty"),
        ("a.csv", "k,v\na,\"1\nb,2\n", None, ":2: a quote is opened"),
        ("a.csv", "k,v\na,\"1", None, ":2: a quote is opened"),
        ("a.csv", "k,v\na,\"1\nb,2\nc,\"3\"\n", None, ":2: a quote is opened"),
        ("a.csv", &endless, None, ":2: the row is past the size limit"),
        ("a.csv", "v,k\n1, \"a\"\n", None, ":2: there is a space before"),
        ("a.csv", "DE89370400440532013000\nGB29\n", None, ":1: the first line must name"),
        ("a.csv", "ann@example.com\nbo@example.com\n", None, ":1: the first line must name"),
        ("a.csv", "Payees\nk;v\na;1\n", None, ":2: the row seems to have more columns"),
        ("a.csv", "Payees,\nk,v\na,1\n", None, ":2: the row has 2 cells"),
        ("a.csv", "k,v\na,1\nk,v\n", None, ":3: the header is repeated"),
        ("a.csv", "k,v;w\n", None, ":1: the header has two kinds"),
        ("a.csv", "k,k\na,1\n", None, ":1: column 2 has the name"),
        ("a.csv", ",k\n0,a\n", None, ":1: column 1 has no name"),
        ("a.csv", "k\n1.23457E+11\n", None, ":2: the key is a formula, or a number"),
        ("a.csv", "k\0\n\0a\0\n\0", None, ":1: not UTF-8"),
        ("a.csv", "k,v\na,1\n", Some("id"), ":1: there is no column `id`; the columns are k, v"),
        ("a.csv", &format!("k\n{long_key}"), None, ":2: the key is past the size limit"),
        ("a.csv", &format!("k,v\na,{long_value}"), None, ":2: the value is past the size limit"),
        ("a.json", "", None, ":1: not valid JSON: EOF"),
        ("a.json", "[]", None, ":1: the file has no rows"),
        ("a.json", "1.5", None, ":1: expected an object or an array"),
        ("a.json", "{\n\"a\": 1,\n\"a\": 2}", None, ":3: the key is repeated: it is on line 2"),
        ("a.json", "[\n{\"k\": 1},\n{\"v\":\n2}]", None, ":3: the row has no `k`"),
        ("a.json", "[\"a\",\n{\"k\": 1}]", None, ":2: a key must be a string or a number"),
        ("a.json", "[\"a\",\n\"b\"", None, ":2: not valid JSON: EOF"),
        ("a.json", "{\"k\": 1}\n{\"k\": 2}", None, ":2: not valid JSON: trailing"),
        ("a.json", "{\"k\": 1}\n{\"k\": 2}", None, "--format jsonl"),
        ("a.json", "{\"k\": 1}\n{\"k\": 2}", Some("k"), "--format jsonl"),
        ("a.json", "\"a\"\n\"b\"", None, "--format jsonl"),
        ("a.json", "[\"a \"]", None, ":1: the key starts or ends with a space"),
        ("a.json", r#"{"rows": [{"k": 1}]}"#, Some("k"), ":1: an object's own keys"),
        ("a.jsonl", "{\"k\": 1}\n{\"k\": 2\n{\"k\": 3}", None, ":2: not valid JSON"),
        ("a.jsonl", "{\"k\": 1}\n\n{\"k\": 2, \"k\": 3}", None, ":3: in the value: a duplicate"),
        ("a.xlsx", "k\na\n", None, "a.xlsx: the name must end in .csv"),
    ] {
        let error = read_bytes(name, text.as_bytes(), key).unwrap_err().to_string();
        assert!(error.contains(expected), "{text:.60?}: {error}");
    }
    let latin_1 = read_bytes("a.csv", b"k\na\nZo\xeb\n", None).unwrap_err();
    assert_eq!(latin_1.to_string(), "a.csv:3: not UTF-8 text; save it as UTF-8");
}
